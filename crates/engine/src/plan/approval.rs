//! The one check of approval: whether what a run is about to do stays within the plan
//! that the user saw.
//!
//! Doing less is always covered. A write is covered if it is of the same sort, to the
//! same live object, and changes no field but as the plan showed. Say that the plan
//! showed `image: 1 → 2`:
//!
//! | By the time of the write | Covered |
//! |---|---|
//! | The status has changed, or someone has added a label of their own | Yes |
//! | Someone has set the image to 3 | No: the user has not seen that value go |
//! | Someone has changed another of the project's fields | No: the write would repair that too |
//! | The object has been deleted | No: the plan did not show a creation |

use lodestate_model::Key;
use serde_json::json;

use super::{
    decision::Decision,
    hooks::HookRun,
    operations::{Operation, Plan},
    removal::Removal,
    steps,
    terms::{Digester, Terms, WriteTerms},
    values::ValueOperation,
};
use crate::{
    code::Code,
    error::{Error, Result},
    report::Action,
};

/// Succeeds if everything that `fresh` does is within `approved`.
pub(crate) fn covers(approved: &Plan, fresh: &Plan) -> Result<()> {
    if approved.lineage.is_some() && fresh.lineage.is_some() && approved.lineage != fresh.lineage {
        return Err(beyond("the state", "it is another one"));
    }
    match approved.inputs == fresh.inputs {
        true => Approval::of(approved).covers_plan(fresh),
        false => Approval::for_other_inputs(approved).covers_plan(fresh),
    }
}

/// An approved plan, as the measure of single operations.
pub(crate) struct Approval(pub(crate) Terms);

impl Approval {
    /// For the apply of `plan` itself, or of another plan of the same inputs.
    pub(crate) fn of(plan: &Plan) -> Self {
        Self(Terms::of(plan, Digester::default()))
    }

    /// An unknown value excuses a difference only as long as nothing else can have caused it.
    pub(crate) fn for_other_inputs(plan: &Plan) -> Self {
        let mut approval = Self::of(plan);
        approval.0.provisional.clear();
        approval
    }

    pub(crate) fn covers_plan(&self, fresh: &Plan) -> Result<()> {
        fresh.operations().try_for_each(|it| self.covers(it))
    }

    pub(crate) fn covers(&self, operation: Operation<'_>) -> Result<()> {
        let terms = &self.0;
        if operation.is_bookkeeping() && terms.has_changes {
            return Ok(());
        }
        match operation {
            Operation::Step(fresh)
                if terms.steps.contains(&terms.digester.digest(json!(fresh))) =>
            {
                Ok(())
            }
            Operation::Step(fresh) => Err(beyond(
                steps::describe(fresh).object,
                "it now takes this step",
            )),
            Operation::Write(fresh) => self.write(fresh),
            Operation::Hook(fresh) => self.hook(fresh),
            Operation::Takeover(fresh) => {
                if terms
                    .takeovers
                    .contains(&(fresh.key.clone(), fresh.trimmed.is_some()))
                {
                    return Ok(());
                }
                Err(beyond(&fresh.key, "it now has to be taken over"))
            }
            Operation::Remove(fresh) => self.removal(fresh),
            Operation::Value(fresh) => self.value(fresh),
            Operation::Record(fresh) if terms.records.contains(&terms.digester.record(fresh)) => {
                Ok(())
            }
            Operation::Record(fresh) => match &fresh.entry_id {
                // The approved plan would have written the object, and its entry with it.
                Some(id) if terms.writes.get(id).is_some_and(|it| it.action.is_some()) => Ok(()),
                Some(id) => Err(beyond(&id.key, &fresh.note)),
                None => Err(beyond(format!("`{}`", fresh.instance), &fresh.note)),
            },
            Operation::Repin if terms.has_changes => Ok(()),
            Operation::Repin => Err(beyond("lodestate.lock", "it now has to be written")),
        }
    }

    /// For a write to an object that this run has written before, so that the plan cannot
    /// have shown its state: a second write with real values, or a patch that has to
    /// follow another write.
    pub(crate) fn covers_rewrite(&self, fresh: &Decision) -> Result<()> {
        let approved = self.0.writes.get(&fresh.wanted.entry_id);
        let is_same =
            approved.is_some_and(|it| it.manifest == self.0.digester.write(fresh).manifest);
        let is_planned = approved.is_none_or(|approved| approved.action.is_some());
        let is_in_place = matches!(fresh.action, Some(Action::Update | Action::Patch));
        if is_in_place && (is_same || (is_planned && self.is_provisional(&fresh.wanted.instance))) {
            return Ok(());
        }
        self.covers(Operation::Write(fresh))
    }

    fn is_provisional(&self, instance: &str) -> bool {
        self.0.provisional.contains(instance)
    }

    fn write(&self, decision: &Decision) -> Result<()> {
        let Some(action) = decision.action else {
            return Ok(());
        };
        let key = decision.wanted.key();
        let provisional = self.is_provisional(&decision.wanted.instance);
        let unplanned = || beyond(key, format!("it now has to be {}", past_participle(action)));
        let Some(approved) = self.0.writes.get(&decision.wanted.entry_id) else {
            // The plan could not know its name. That is no reason to touch what exists.
            let is_harmless = matches!(action, Action::Create | Action::Patch);
            return if provisional && is_harmless {
                Ok(())
            } else {
                Err(unplanned())
            };
        };
        let fresh = self.0.digester.write(decision);
        let in_place = || write_in_place(approved, &fresh, decision, provisional);
        match (approved.action, action) {
            // These are approved by their manifests, since the plan had no object to compare with.
            (Some(Action::Create | Action::Replace), Action::Create) => {}
            // Nothing that is not ours yet is updated, but the Namespace that taking the
            // lease has made.
            (Some(Action::Create), Action::Update)
                if fresh.basis.as_ref().is_some_and(|it| !it.is_ours) => {}
            (Some(Action::Patch), Action::Patch) if approved.basis.is_none() => {}
            (Some(Action::Adopt), Action::Update) => return in_place(),
            (Some(planned), _) if planned == action => return in_place(),
            _ => return Err(unplanned()),
        }
        if approved.manifest == fresh.manifest || provisional {
            Ok(())
        } else {
            Err(beyond(key, "its manifest has changed"))
        }
    }

    fn hook(&self, run: &HookRun) -> Result<()> {
        let key = run.wanted.key();
        let fresh = self.0.digester.hook(run);
        let provisional = self.is_provisional(&fresh.instance);
        let of_phase = || {
            let hooks = self.0.hooks.iter();
            hooks.filter(|it| it.phase == fresh.phase && it.instance == fresh.instance)
        };
        let approved = of_phase().find(|approved| approved.entry_id == fresh.entry_id);
        match approved {
            Some(approved) if provisional || approved.manifest == fresh.manifest => {}
            Some(_) => return Err(beyond(key, "its manifest has changed")),
            // The plan could not know its name.
            None if provisional && of_phase().next().is_some() => {}
            None => return Err(beyond(key, "it now has to be run")),
        }
        if fresh.adopts && !approved.is_some_and(|approved| approved.adopts) {
            return Err(beyond(key, "it now has to be adopted"));
        }
        no_more_at_stake(
            key,
            approved.map_or(&[], |approved| &approved.at_stake),
            &fresh.at_stake,
        )
    }

    fn removal(&self, removal: &Removal) -> Result<()> {
        let key = &removal.entry_id.key;
        let Some(approved) = self.0.removals.get(&removal.entry_id) else {
            return Err(beyond(key, "it is no longer wanted"));
        };
        let fresh = self.0.digester.removal(removal);
        match fresh.action {
            Some(action @ (Action::Delete | Action::Unpatch))
                if approved.action != Some(action) =>
            {
                Err(beyond(
                    key,
                    format!("it now has to be {}", past_participle(action)),
                ))
            }
            Some(Action::Delete) if approved.uid != fresh.uid => {
                Err(beyond(key, "another object has taken its place"))
            }
            Some(Action::Delete) => no_more_at_stake(key, &approved.at_stake, &fresh.at_stake),
            _ => Ok(()),
        }
    }

    fn value(&self, fresh: &ValueOperation) -> Result<()> {
        let approved = self.0.values.get(&fresh.key);
        let is_covered = match (approved.map(|approved| approved.action), fresh.action) {
            (Some(Action::Store), Action::Store) => true,
            (None, Action::Store) => fresh.before.is_none() && self.is_provisional(&fresh.instance),
            (Some(Action::Retire | Action::Drop), Action::Retire) => true,
            (Some(Action::Drop), Action::Drop) => {
                approved.is_some_and(|it| it.before == self.0.digester.value(fresh).before)
            }
            _ => false,
        };
        if is_covered && self.0.has_changes {
            return Ok(());
        }
        Err(beyond(
            &fresh.key,
            format!("it now has to be {}", past_participle(fresh.action)),
        ))
    }
}

/// For a write to an object that existed when it was planned. `fresh` are the terms of `decision`.
fn write_in_place(
    approved: &WriteTerms,
    fresh: &WriteTerms,
    decision: &Decision,
    provisional: bool,
) -> Result<()> {
    let key = decision.wanted.key();
    let uid = |terms: &WriteTerms| terms.basis.as_ref().map(|basis| basis.uid.clone());
    let is_ours = |terms: &WriteTerms| terms.basis.as_ref().is_some_and(|basis| basis.is_ours);
    if uid(approved) != uid(fresh) || (is_ours(approved) && !is_ours(fresh)) {
        return Err(beyond(key, "another object has taken its place"));
    }
    no_more_at_stake(key, &approved.at_stake, &fresh.at_stake)?;
    let mut stuck = fresh.stuck_pods.iter();
    if let Some(pod) = stuck.find(|it| !approved.stuck_pods.contains(it)) {
        return Err(beyond(key, format!("its pod {pod} now has to be deleted")));
    }
    // The same request meets the same object. Any difference is the server's, such as
    // a webhook's timestamp, or a field that the plan could only guess.
    let is_same_request = approved.manifest == fresh.manifest && approved.request == fresh.request;
    let is_filled_in = provisional && approved.is_pending;
    if (is_same_request || is_filled_in) && approved.basis == fresh.basis {
        return Ok(());
    }
    let unshown = fresh.fields.iter().position(|change| {
        let mut shown = approved.fields.iter();
        !shown.any(|it| it.before == change.before && (provisional || it.after == change.after))
    });
    match unshown {
        Some(index) => Err(beyond(
            key,
            format!(
                "there is now another change to {}",
                decision.fields[index].path
            ),
        )),
        None => Ok(()),
    }
}

fn no_more_at_stake(key: &Key, approved: &[Key], fresh: &[Key]) -> Result<()> {
    match fresh.iter().find(|lost| !approved.contains(lost)) {
        Some(lost) => Err(beyond(key, format!("deleting it now loses {lost}"))),
        None => Ok(()),
    }
}

/// The error for going beyond the approved plan.
pub(crate) fn beyond(subject: impl std::fmt::Display, how: impl std::fmt::Display) -> Error {
    Error::of(
        Code::PlanChanged,
        format!("{subject}: {how}, which the approved plan did not show"),
    )
}

fn past_participle(action: Action) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Update => "updated",
        Action::Replace => "replaced",
        Action::Adopt => "adopted",
        Action::Patch => "patched",
        Action::Unpatch => "unpatched",
        Action::Run => "run",
        Action::Store => "stored",
        Action::Record => "recorded",
        Action::Delete => "deleted",
        Action::Retire => "retired",
        Action::Drop => "dropped",
        Action::Keep => "kept",
    }
}
