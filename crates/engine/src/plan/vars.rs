//! Which `--var` values of earlier applies still hold, and which state is to have after this one.

use std::sync::Arc;

use lodestate_model::{
    MASK, credentials,
    json::{any_text, entries},
    names,
    project::Project,
};
use serde_json::Value;

use super::{context::Context, operations::Plan, records::RecordOperation};
use crate::{
    evaluate::Wanted,
    kinds,
    object::decode,
    state::{RecordedVar, RecordedVars, State},
};

/// What a plan lists them under. No instance can have this name.
pub(super) const HOLDER: &str = "vars";

const SHORTEST_UNIQUE: usize = 8;

fn own_digest(project: &Project, name: &str) -> Option<String> {
    project.vars.get(name)?.own.as_ref().map(names::digest)
}

/// The recorded values that this run does not give. One whose value in the project's
/// files has changed since is over.
pub(crate) fn omitted(project: &Project, state: &State) -> Vec<(String, String)> {
    let holds = |(name, recorded): &(&String, &RecordedVar)| {
        project.vars.get(*name).is_none_or(|it| it.given.is_none())
            && recorded.own == own_digest(project, name)
    };
    let recorded = state.vars();
    let omitted = recorded.iter().filter(holds);
    omitted
        .map(|(name, it)| (name.clone(), it.value.clone()))
        .collect()
}

/// The recorded values of vars that the project no longer has, each for a var that may be
/// the same under a new name: one with no record, that the files give the same value.
pub(crate) fn renamed(project: &Project, state: &State) -> Vec<Renamed> {
    let recorded = state.vars();
    let gone = recorded
        .iter()
        .filter(|(old, _)| !project.vars.contains_key(*old));
    let successors = gone.flat_map(|(old, record)| {
        let is_same = |name: &&String| {
            project.vars[*name].given.is_none()
                && recorded.iter().all(|(other, _)| other != *name)
                && record.own == own_digest(project, name)
        };
        project.vars.keys().filter(is_same).map(|new| Renamed {
            old: old.clone(),
            new: new.clone(),
            value: record.value.clone(),
        })
    });
    successors.collect()
}

pub(crate) struct Renamed {
    pub(crate) old: String,
    pub(crate) new: String,
    pub(crate) value: String,
}

/// Has `plan` record the vars that the run gives, beside those that it omits unless it
/// `resets` them.
pub(crate) fn record(context: &Context, project: &Project, resets: bool, plan: &mut Plan) {
    let old = context.state.vars();
    let mut new = old.clone();
    let omitted = omitted(project, &context.state);
    // The instances beside the targets go on with the old values.
    if plan.scope.is_whole() {
        let stays = |name: &String| {
            !resets && project.vars.contains_key(name) && omitted.iter().any(|(it, _)| it == name)
        };
        new.open.retain(|name, _| stays(name));
        new.private.retain(|name, _| stays(name));
    }
    for (name, var) in &project.vars {
        let Some(value) = var
            .given
            .as_ref()
            .filter(|it| !is_own(var.own.as_ref(), it))
        else {
            continue;
        };
        let RecordedVars { open, private } = &mut new;
        let (home, other) = if is_private(context, project, name, value) {
            (private, open)
        } else {
            (open, private)
        };
        other.remove(name);
        let recorded = RecordedVar {
            value: value.clone(),
            own: own_digest(project, name),
        };
        home.insert(name.clone(), recorded);
    }
    // Or the next apply would downgrade the database that a rollback has spared.
    let spared = plan.objects.values().flat_map(|it| &it.spared);
    for image in spared.filter_map(|it| it.image.as_deref()) {
        let feeding = old
            .open
            .iter()
            .filter(|(_, it)| stands_in(image, &it.value));
        new.open
            .extend(feeding.map(|(name, it)| (name.clone(), it.clone())));
    }
    if new != old {
        let note = "they are recorded for the next run";
        plan.records
            .push(RecordOperation::of_instance(HOLDER, note));
        plan.vars = Some(new);
    }
}

/// Whether the `value` that is given for a var must stay out of the inventory and of messages.
pub(crate) fn is_private(context: &Context, project: &Project, name: &str, value: &str) -> bool {
    let own = project.vars.get(name).and_then(|var| var.own.as_ref());
    context
        .state
        .vars()
        .private
        .get(name)
        .is_some_and(|it| it.value == value)
        || is_credential(context, name, value)
        || parts(own, value).any(|part| is_credential(context, part, part))
}

/// The keys and values in what is `given` for a list or a map.
fn parts<'a>(own: Option<&Value>, given: &'a str) -> impl Iterator<Item = &'a str> {
    let has_parts = own.is_some_and(|own| own.is_array() || own.is_object());
    let words = given.split(|it: char| it.is_whitespace() || "{}[],:'\"".contains(it));
    words.filter(move |word| has_parts && !word.is_empty())
}

fn is_own(own: Option<&Value>, given: &str) -> bool {
    own.is_some_and(|own| own.as_str().map_or_else(|| own.to_string(), str::to_owned) == given)
}

/// By its name or shape, or since it goes into a Secret and nowhere else.
fn is_credential(context: &Context, name: &str, value: &str) -> bool {
    let all = || {
        let results = context.desired.results();
        results.flat_map(|(_, it)| it.objects.iter().chain(&it.hooks).chain(&it.migrations))
    };
    let is_secret = |it: &&Arc<Wanted>| kinds::of(it.key()).is_secret;
    let is_in_secret = || {
        let mut data = all()
            .filter(is_secret)
            .flat_map(|it| entries(&it.body()["data"]));
        data.any(|(_, it)| stands_in(&decode(it), value))
    };
    let is_public = || {
        let mut others = all().filter(|it| !is_secret(it));
        others.any(|it| any_text(it.body(), &mut |text| stands_in(text, value)))
    };
    credentials::is_name(name)
        || !credentials::within(value).is_empty()
        || all()
            .filter(|it| !is_secret(it))
            .any(|it| credentials::all(it.body()).iter().any(|it| it == value))
        || (is_in_secret() && !is_public())
}

/// A short `value` is in many a `text` by chance, so it counts only as a word of its own.
fn stands_in(text: &str, value: &str) -> bool {
    !value.is_empty()
        && text.match_indices(value).any(|(at, _)| {
            value.len() >= SHORTEST_UNIQUE
                || !(text[..at].ends_with(char::is_alphanumeric)
                    || text[at + value.len()..].starts_with(char::is_alphanumeric))
        })
}

/// The flag that gives a recorded var, for a message.
pub(crate) fn flag(state: &State, name: &str, value: &str) -> String {
    let is_private = state.vars().private.contains_key(name);
    format!("--var {name}={}", if is_private { MASK } else { value })
}
