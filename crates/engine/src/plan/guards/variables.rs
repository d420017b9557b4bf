//! A variable can get another password though no Secret changes, by coming from somewhere
//! else. That locks a workload out of the data that it has kept.

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::Value;

use super::live;
use crate::{
    error::Result,
    evaluate::{Evaluated, Instance},
    helm::passwords,
    kinds::pods,
    kube::Resource,
    object::decode,
    plan::{context::Context, operations::Plan},
    state::{Section, ValueKey},
};

/// Why a workload of `instance` that has a volume would get a generated password in place
/// of a live one, if it would.
pub(super) async fn replaced(
    context: &Context,
    plan: &Plan,
    instance: &Instance,
    result: &Evaluated,
) -> Result<Option<String>> {
    let mut passwords = None;
    for wanted in &result.objects {
        let workload = wanted.key();
        let decision = plan.objects.get(&wanted.entry_id);
        let live = decision
            .filter(|it| it.action.is_some())
            .and_then(|it| it.live());
        let Some(live) = live.filter(|live| !pods::pvcs(workload, live).is_empty()) else {
            continue;
        };
        let arriving = passwords.get_or_insert_with(|| arriving(context, instance, result));
        if arriving.is_empty() {
            break;
        }
        let before = variables(workload, live);
        for (place, new) in variables(workload, wanted.body()) {
            let old = before.iter().find(|(other, _)| *other == place);
            let Some((_, old)) = old.filter(|(_, old)| *old != new) else {
                continue;
            };
            let live_secret = match secret_of(workload, old) {
                Some(key) => live::read(context, &key, "v1").await?,
                None => None,
            };
            let wanted_secret =
                secret_of(workload, new).and_then(|key| context.desired.owner(&key));
            let old = value(old, live_secret.as_deref());
            let new = value(new, wanted_secret.map(|it| it.wanted.body()));
            if let Some((what, _)) = arriving.iter().find(|(_, it)| takes_place(&new, it, &old)) {
                return Ok(Some(format!(
                    "{workload}: the live value of the variable {} would be replaced by {what}. To keep it, give \
                     the project that value, or leave the variable as it was",
                    place.1
                )));
            }
        }
    }
    Ok(None)
}

/// The generated passwords that `instance` has not had so far, each after its description.
fn arriving(context: &Context, instance: &Instance, result: &Evaluated) -> Vec<(String, String)> {
    let Context { desired, state, .. } = context;
    let record = instance.record(&state.inventory).map(|(_, record)| record);
    let mut arriving = Vec::new();
    for name in &instance.generated {
        let key = ValueKey::new(Section::Secrets, name);
        let has_had = record.is_some_and(|record| match &record.secrets {
            Some(names) => names.contains(name),
            None => state.values.get(&key).is_some(),
        });
        let wanted = desired.values.get(&key).filter(|_| !has_had);
        let what = format!("the generated secret `{name}`");
        arriving.extend(wanted.map(|it| (what, text(&it.value).to_owned())));
    }
    for key in result
        .values
        .iter()
        .filter(|it| it.section == Section::Charts)
    {
        let had = state
            .values
            .get(key)
            .map(|it| passwords::of(key, &it.value));
        let wanted = desired
            .values
            .get(key)
            .map(|it| passwords::of(key, &it.value));
        let new = wanted.into_iter().flatten().map(|(_, password)| password);
        let new = new.filter(|password| had.iter().flatten().all(|(_, old)| old != password));
        arriving
            .extend(new.map(|it| ("a new random password of the chart".to_owned(), decode(&it))));
    }
    arriving
}

/// Each variable of a workload's pods, after the names of its container and of itself.
fn variables<'a>(key: &Key, workload: &'a Value) -> Vec<((&'a str, &'a str), &'a Value)> {
    let of = |container: &'a Value| {
        let variables = items(&container["env"]).iter();
        variables.map(|it| ((text(&container["name"]), text(&it["name"])), it))
    };
    pods::containers(pods::spec(key, workload))
        .flat_map(of)
        .collect()
}

fn secret_of(workload: &Key, variable: &Value) -> Option<Key> {
    let name = variable["valueFrom"]["secretKeyRef"]["name"].as_str()?;
    Some(Resource::builtin("v1", "Secret").key(&workload.target, &workload.namespace, name))
}

/// What `variable` is set to; nothing if that is not known.
fn value(variable: &Value, secret: Option<&Value>) -> String {
    let key = text(&variable["valueFrom"]["secretKeyRef"]["key"]);
    secret.map_or_else(
        || text(&variable["value"]).to_owned(),
        |it| decode(&it["data"][key]),
    )
}

/// Whether `other` has something else in the very place where `text` has `password`. A
/// file that merely gains or loses the line with the password has not.
pub(super) fn takes_place(text: &str, password: &str, other: &str) -> bool {
    let mut places = text.lines().filter_map(|line| line.split_once(password));
    !other.contains(password)
        && places.any(|(before, after)| {
            let mut changed = other
                .lines()
                .filter(|line| !text.lines().any(|same| same == *line));
            changed.any(|line| {
                let between = line
                    .strip_prefix(before)
                    .and_then(|it| it.strip_suffix(after));
                between.is_some_and(|between| !between.is_empty())
            })
        })
}
