//! An app that starts on an empty database, or with a password that its database has never been
//! given, looks as if it had lost everything.

use std::sync::Arc;

use lodestate_model::{data, names};
use serde_json::Value;

use crate::{
    code::Code,
    error::Error,
    evaluate::{Instance, Wanted},
    hint::Hint,
    kinds::databases,
    plan::{context::Context, operations::Plan},
    report::Action,
    state::{Section, ValueKey},
};

pub(super) fn refusals(context: &Context, plan: &Plan) -> Vec<Error> {
    let mut refusals = left_behind(context, plan);
    refusals.extend(locked_out(context, plan));
    refusals
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

/// For a new database that takes the place of one which is kept.
fn left_behind(context: &Context, plan: &Plan) -> Vec<Error> {
    let Context {
        desired,
        state,
        permits,
        ..
    } = context;
    let kept = plan
        .removals
        .values()
        .filter(|it| it.action == Some(Action::Keep) && it.entry.kept.is_none());
    let kept = kept.filter_map(|it| {
        Some((
            it.instance(),
            annotation(&it.found.as_ref()?.live, data::ANNOTATION)?,
        ))
    });
    let kept = Vec::from_iter(kept);
    let takes_place = |new: &str, old: &str| {
        let record = state.inventory.instances.get(old);
        let mut old_names =
            record.map_or_else(Vec::new, |it| names::groups_of(old, &it.item_suffixes));
        old_names.push(old.to_owned());
        let has_moved = |user: &&Instance| {
            let had = user
                .record(&state.inventory)
                .map(|(_, it)| &it.dependencies);
            let mut needs = desired.instances.needs(user);
            had.is_some_and(|it| it.iter().any(|name| old_names.contains(name)))
                && needs.any(|it| desired.instances[it].name == new)
        };
        desired
            .instances
            .successor(old)
            .is_some_and(|it| it.name == new)
            || desired.instances.iter().any(|it| has_moved(&it))
    };
    let created = plan
        .objects
        .values()
        .filter(|it| it.action == Some(Action::Create))
        .map(|it| &it.wanted);
    let refusal = |wanted: &Arc<Wanted>| {
        let new = annotation(wanted.body(), data::ANNOTATION)
            .filter(|_| !permits.replace.allows(&wanted.instance))?;
        let (instance, old) = kept
            .iter()
            .find(|(old, _)| takes_place(&wanted.instance, old))?;
        let present = desired.instances.get(&wanted.instance);
        let rename = present.and_then(|it| super::names::rename(instance, it));
        let way = match (desired.instances.successor(instance), rename) {
            (Some(_), _) => {
                "To keep the data, leave its name and its server as they were".to_owned()
            }
            (None, Some((old, new))) => {
                format!("If that is a rename, set `renamedFrom: {old}` on `{new}`")
            }
            (None, None) => {
                "To keep the data, set its `database`, and its server's `name`, to what they were"
                    .to_owned()
            }
        };
        let message = format!(
            "`{}` would make {new} anew, while {old} stays behind with the data. {way}",
            wanted.instance
        );
        Some(Error::of(Code::HoldsData, message).hint(Hint::Accept {
            instance: wanted.instance.clone(),
            what: "the new one",
        }))
    };
    created.filter_map(refusal).collect()
}

/// For a rotated secret that reaches a database which takes its password only when it first starts.
fn locked_out(context: &Context, plan: &Plan) -> Vec<Error> {
    let Context {
        desired, permits, ..
    } = context;
    let mut refusals = Vec::new();
    for name in &permits.rotated {
        let key = ValueKey::new(Section::Secrets, name);
        let Some(value) = plan
            .values
            .get(&key)
            .and_then(|it| it.after.as_ref()?.value.as_str())
        else {
            continue;
        };
        for (index, result) in desired.results() {
            let instance = &desired.instances[index].name;
            let is_reached = result.secrets.finds(value)
                || result
                    .followed
                    .iter()
                    .flat_map(|it| &it.instances)
                    .any(|it| desired.instances[*it].secrets.contains(name));
            let others = result
                .objects
                .iter()
                .filter(|it| annotation(it.body(), data::SETS_PASSWORD).is_none());
            let image = others
                .flat_map(|it| databases::images(it.key(), it.body()))
                .next();
            if let Some(image) = image.filter(|_| is_reached && !permits.replace.allows(instance)) {
                let message = format!(
                    "the secret `{name}` reaches `{instance}`, and {image} may keep the password that it was first \
                     started with. You would have to change it there yourself, with what `lodestate secret get` prints"
                );
                refusals.push(Error::of(Code::NeedsReplace, message).hint(Hint::Accept {
                    instance: instance.clone(),
                    what: "the new value",
                }));
            }
        }
    }
    refusals
}
