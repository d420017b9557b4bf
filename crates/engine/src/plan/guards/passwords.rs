//! A database keeps the password that it was first started with. So no live password is
//! replaced as the side effect of a rename, an adoption or a file that was saved
//! otherwise.

use std::collections::{BTreeMap, HashSet};

use lodestate_model::{Key, credentials, json::text};
use serde_json::Value;

use super::{
    names,
    variables::{self, takes_place},
    volumes,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Evaluated, Instance},
    hint::Hint,
    kinds,
    object::decode,
    plan::{context::Context, decision::Decision, operations::Plan},
    report::FieldChange,
    state::{Section, ValueKey},
};

/// The generated secrets that come into use or go out of it, each by its name. One that
/// is renamed with its value does neither, nor does one that is rotated on purpose.
struct Turnover<'a> {
    arriving: BTreeMap<String, &'a str>,
    leaving: BTreeMap<String, &'a str>,
}

pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let desired = &context.desired;
    let turnover = Turnover::of(context);
    let mut refusals = Vec::new();
    for (index, result) in desired
        .results()
        .filter(|(index, _)| plan.scope.selected[*index])
    {
        let instance = &desired.instances[index];
        if context.permits.replace.allows(&instance.name) {
            continue;
        }
        let decisions = result
            .objects
            .iter()
            .filter_map(|it| plan.objects.get(&it.entry_id));
        let mut changes =
            decisions.filter(|it| it.replaces_ours().is_some() && it.refusal.is_none());
        let from_chart = result.lost_passwords.first().map(|place| {
            format!(
                "{place} mixes a setting that changes with something random, which cannot be kept"
            )
        });
        let why = (turnover.swapped_by(context, instance))
            .or_else(|| {
                changes.find_map(|it| replaced(context, plan, &turnover, instance, result, it))
            })
            .or(from_chart);
        let why = match why {
            None => variables::replaced(context, plan, instance, result).await?,
            why => why,
        };
        let why = match why {
            None => {
                turnover
                    .swapped_beside_data(context, instance, result)
                    .await?
            }
            why => why,
        };
        refusals.extend(why.map(|why| {
            Error::of(Code::NeedsReplace, why).hint(Hint::Accept {
                instance: instance.name.clone(),
                what: "the new value",
            })
        }));
    }
    Ok(refusals)
}

/// The generated secrets in whose place `plan` writes another, each with that one.
pub(crate) fn rotations(context: &Context, plan: &Plan) -> BTreeMap<String, String> {
    let turnover = Turnover::of(context);
    let mut rotations = BTreeMap::new();
    for decision in plan
        .objects
        .values()
        .filter(|_| !turnover.leaving.is_empty())
    {
        let key = decision.wanted.key();
        for field in &decision.fields {
            let sides = field.before.as_ref().zip(field.after.as_ref());
            let found = sides.map(|(before, after)| {
                turnover.between(&content(key, field, before), &content(key, field, after))
            });
            if let Some((Some(old), Some(new))) = found {
                rotations.insert(old.clone(), new.clone());
            }
        }
    }
    rotations
}

impl<'a> Turnover<'a> {
    /// The secret that leaves a text, and the one that arrives in it.
    fn between(&self, before: &str, after: &str) -> (Option<&String>, Option<&String>) {
        let mut leaving = self.leaving.iter();
        let old = leaving.find(|(_, value)| takes_place(before, value, after));
        let mut arriving = self.arriving.iter();
        let new = arriving.find(|(_, value)| takes_place(after, value, before));
        (old.map(|(name, _)| name), new.map(|(name, _)| name))
    }

    fn of(context: &'a Context) -> Self {
        let is_secret = |key: &ValueKey| key.section == Section::Secrets;
        let stored = context.state.values.iter();
        let mut leaving: BTreeMap<_, _> = stored
            .filter(|(key, it)| is_secret(key) && it.retired.is_none())
            .map(|(key, it)| (key.name, text(&it.value)))
            .collect();
        let wanted = context.desired.values.iter();
        let mut arriving: BTreeMap<_, _> = wanted
            .filter(|(key, _)| is_secret(key))
            .map(|(key, it)| (key.name.clone(), text(&it.value)))
            .collect();
        let staying: HashSet<_> = &leaving.values().copied().collect::<HashSet<_>>()
            & &arriving.values().copied().collect();
        let turns_over = |name: &String, value: &mut &str| {
            !staying.contains(value) && !context.permits.rotated.contains(name)
        };
        arriving.retain(turns_over);
        leaving.retain(turns_over);
        Self { arriving, leaving }
    }

    /// For an instance that gives up one generated secret and takes up another.
    fn swapped_by(&self, context: &Context, instance: &Instance) -> Option<String> {
        let Context { desired, state, .. } = context;
        let (new, value) = instance
            .secrets
            .iter()
            .find_map(|name| self.arriving.get_key_value(name))?;
        let record = instance.record(&state.inventory).map(|(_, record)| record);
        let mut had = record
            .and_then(|it| it.secrets.as_ref())
            .into_iter()
            .flatten();
        let leaving = had.find(|name| self.leaving.contains_key(*name)).cloned();
        // After a destroy the old one is retired already, and what it unlocks is kept.
        let retired = || {
            let is_back = record.is_none_or(|it| it.outputs.is_none())
                && state
                    .inventory
                    .entries
                    .values()
                    .any(|entry| entry.kept.is_some())
                && state
                    .values
                    .get(&ValueKey::new(Section::Secrets, new))
                    .is_none();
            let (key, _) = state.values.iter().find(|(key, stored)| {
                key.section == Section::Secrets
                    && desired
                        .values
                        .values()
                        .all(|wanted| wanted.value != stored.value)
                    && stored
                        .retired
                        .as_ref()
                        .is_some_and(|it| it.instances.contains(&instance.name))
            })?;
            (is_back && !value.is_empty()).then_some(key.name)
        };
        let old = leaving.or_else(retired)?;
        Some(format!(
            "`{}` would get the generated secret `{new}` in place of `{old}`, and so another password. {}",
            instance.name,
            self.rename_advice(context, new, &old)
        ))
    }

    /// For an instance with a new secret that takes over the volume of one whose secret leaves.
    async fn swapped_beside_data(
        &self,
        context: &Context,
        instance: &Instance,
        result: &Evaluated,
    ) -> Result<Option<String>> {
        let new = instance
            .secrets
            .iter()
            .find(|it| self.arriving.contains_key(*it));
        let Some(new) = new.filter(|_| !self.leaving.is_empty()) else {
            return Ok(None);
        };
        let taken = volumes::taken_over(context, result).await?;
        Ok(taken.iter().find_map(|(claim, former)| {
            let had = context.state.inventory.instances.get(*former)?.secrets.as_ref()?;
            let old = had.iter().find(|it| self.leaving.contains_key(*it))?;
            Some(format!(
                "`{}` would start on {claim} with the generated secret `{new}`, where `{former}` has `{old}`. \
                 To keep the password, give it that secret, or set `renamedFrom` on what has been renamed",
                instance.name
            ))
        }))
    }

    fn rename_advice(&self, context: &Context, new: &str, old: &str) -> String {
        if context
            .state
            .values
            .get(&ValueKey::new(Section::Secrets, new))
            .is_some()
        {
            return format!("To keep the one in use, go on with the secret `{old}`");
        }
        // A composite's file has its secrets without the name of the instance.
        let own = new
            .rsplit_once('/')
            .and_then(|(parent, _)| old.strip_prefix(parent)?.strip_prefix('/'));
        let old = own.unwrap_or(old);
        format!("If that is a rename, set `renamedFrom: {old}` on the secret `{new}`")
    }
}

/// Why the write of `decision` replaces a live password, if it does.
fn replaced(
    context: &Context,
    plan: &Plan,
    turnover: &Turnover<'_>,
    instance: &Instance,
    result: &Evaluated,
    decision: &Decision,
) -> Option<String> {
    let object = decision.wanted.key();
    let is_adopted =
        decision.replaces_ours() == Some(false) && decision.wanted.entry_id.patcher.is_none();
    decision.fields.iter().find_map(|field| {
        let before = content(object, field, field.before.as_ref()?);
        let after = field.after.as_ref().map(|after| content(object, field, after));
        let after = after.as_deref().unwrap_or_default();
        let subject = format!("{object}: the live value of {}", field.path);
        let is_secret_data = kinds::of(object).is_secret && field.path.starts_with("data");
        let is_certificate = before.starts_with("-----BEGIN ");
        let is_new = |secret| after.contains(secret) && !before.contains(secret);
        let why = match turnover.between(&before, after) {
            (Some(old), Some(new)) => format!(
                "would be replaced by the generated secret `{new}`. {}",
                turnover.rename_advice(context, new, old)
            ),
            (Some(old), None) => format!(
                "is the generated secret `{old}`, and would be replaced. To keep it, give what `lodestate \
                 secret get {old}` prints to the secret that takes its place"
            ),
            (None, Some(new)) => format!(
                "would be replaced by the generated secret `{new}`. To keep it, remove `generate` and store the \
                 live value with `lodestate secret set {new}`"
            ),
            _ if before.replace('\r', "") == after.replace('\r', "") && result.secrets.finds(after) => {
                "would change in its line ends alone. Save the secret's file with those that it had".to_owned()
            }
            _ if !is_secret_data => return None,
            _ if let Some(key) = new_key(context, plan, instance, result, is_adopted) => format!(
                "would be made anew from the new {key}. If an instance was renamed, set its `renamedFrom`"
            ),
            _ if is_adopted
                && !is_certificate
                && (credentials::is_name(&field.path) || result.secrets.texts().any(is_new)) =>
            {
                "is not the project's. To keep it, give the project that value".to_owned()
            }
            _ => return None,
        };
        Some(format!("{subject} {why}"))
    })
}

/// A key that the instance uses for the first time, in place of one that it gives up or
/// that an adopted object was made with.
fn new_key<'a>(
    context: &Context,
    plan: &Plan,
    instance: &Instance,
    result: &'a Evaluated,
    is_adopted: bool,
) -> Option<&'a ValueKey> {
    let Context { desired, state, .. } = context;
    let is_key = |key: &ValueKey| matches!(key.section, Section::Instances | Section::Shared);
    let had = instance
        .record(&state.inventory)
        .into_iter()
        .flat_map(|(_, it)| &it.values);
    let gives_one_up = had
        .filter(|key| is_key(key) && !desired.values.contains_key(key))
        .any(|key| state.values.get(key).is_some_and(|it| !it.disposable));
    result.values.iter().find(|key| {
        (gives_one_up || is_adopted)
            && is_key(key)
            && names::is_new(plan, key)
            && desired.values.get(key).is_some_and(|it| !it.disposable)
    })
}

/// One side of a change as text.
fn content(object: &Key, field: &FieldChange, value: &Value) -> String {
    match value {
        _ if value.is_string() && kinds::of(object).is_secret && field.path.starts_with("data") => {
            decode(value)
        }
        Value::String(text) => text.clone(),
        other => format!("{other:#}"),
    }
}
