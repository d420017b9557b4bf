//! A plan as people and programs see it. Everything that a plan or a report shows passes
//! here, to be masked.

use lodestate_model::{HookPhase, Key, json, unknown};

use super::{
    context::Context,
    decision::{Decision, Writes},
    diff,
    operations::{Operation, Plan},
    steps::{self, Step},
    takeover::Takeover,
    values::SECRETS,
    vars,
};
use crate::{
    exposure,
    hint::Hint,
    kinds,
    report::{Action, Change, FieldChange, PlanView},
    reporter::Reporter,
};

pub(crate) struct Viewer<'a> {
    pub(crate) context: &'a Context,
    pub(crate) reporter: &'a Reporter,
}

impl Viewer<'_> {
    pub(crate) fn plan(&self, project: String, plan: &Plan) -> PlanView {
        let Self { context, reporter } = self;
        let (shown, bookkeeping) = self.sorted(plan);
        let recorded = shown
            .iter()
            .filter(|it| matches!(it, Operation::Record(record) if record.entry_id.is_some()));
        let unchanged = plan
            .objects
            .values()
            .filter(|decision| decision.action.is_none() && !decision.facts.foreign);
        let clusters = context
            .desired
            .targets
            .values()
            .filter(|target| target.is_cluster());
        let mut clusters: Vec<_> = clusters.map(|target| reporter.mask(&target.name)).collect();
        clusters.sort();
        let refusals: Vec<_> = plan
            .refusals
            .iter()
            .map(|refusal| reporter.problem(refusal.clone()))
            .collect();
        PlanView {
            project,
            clusters,
            destroy: plan.scope.destroy,
            targets: plan.scope.targets.clone(),
            rolls_back_to: context.rollback.as_ref().map(|it| it.revision),
            has_changes: plan.has_changes(),
            is_first: context
                .state
                .inventory
                .entries
                .values()
                .all(|it| it.kept.is_some()),
            unchanged: unchanged.count().saturating_sub(recorded.count()),
            changes: shown
                .into_iter()
                .map(|operation| self.change(operation, true))
                .collect(),
            bookkeeping: bookkeeping
                .into_iter()
                .map(|operation| self.change(operation, false))
                .collect(),
            warnings: plan
                .warnings
                .iter()
                .map(|warning| reporter.mask(warning))
                .chain(plan.objects.values().filter_map(|it| self.additions(it)))
                .chain(plan.objects.values().flat_map(|it| self.spared(it)))
                .collect(),
            refusal_codes: refusals.iter().map(|refusal| refusal.code).collect(),
            refusals: refusals
                .into_iter()
                .map(|refusal| refusal.message)
                .collect(),
        }
    }

    /// The changes that `plan` shows. New objects have no fields, which would repeat the
    /// revision's files.
    pub(crate) fn for_history(&self, plan: &Plan) -> Vec<Change> {
        let is_new = |operation| matches!(operation, Operation::Write(it) if it.action == Some(Action::Create) && it.predecessor.is_none());
        let (shown, _) = self.sorted(plan);
        shown
            .into_iter()
            .map(|it| self.change(it, !is_new(it)))
            .collect()
    }

    /// The operations to show, in their order, and the bookkeeping that goes along with them.
    fn sorted<'p>(&self, plan: &'p Plan) -> (Vec<Operation<'p>>, Vec<Operation<'p>>) {
        let shows_bookkeeping = plan.is_only_bookkeeping() && plan.refusals.is_empty();
        let (bookkeeping, mut shown): (Vec<_>, Vec<_>) = plan
            .operations()
            .partition(|operation| operation.is_bookkeeping() && !shows_bookkeeping);
        // What stays kept is no change, but the user should know that it is there.
        shown.extend(
            plan.removals
                .values()
                .filter(|removal| !removal.is_change())
                .map(Operation::Remove),
        );
        shown.extend(
            plan.steps()
                .filter(|it| !it.is_change())
                .map(Operation::Step),
        );
        let retired = plan
            .values
            .values()
            .filter(|value| plan.scope.destroy && value.action == Action::Keep);
        shown.extend(retired.map(Operation::Value));
        shown.sort_by_cached_key(|operation| self.position(plan, *operation));
        (shown, bookkeeping)
    }

    /// The warning about the fields that were added to an object by hand, if any were.
    fn additions(&self, decision: &Decision) -> Option<String> {
        let Decision {
            wanted,
            added_by_hand,
            ..
        } = decision;
        (!added_by_hand.is_empty()).then(|| {
            let text = format!(
                "{} has fields that were added by hand, and that stay: {}",
                wanted.key(),
                added_by_hand.join(", ")
            );
            self.reporter
                .word(&text, Some(Hint::Reset(wanted.instance.clone())))
        })
    }

    /// The warnings about what a rollback leaves of an object.
    fn spared(&self, decision: &Decision) -> Vec<String> {
        let force = || Hint::Force(Some(decision.wanted.instance.clone()));
        let all = decision.spared.iter();
        all.map(|it| self.reporter.word(&it.text, it.can_be_forced.then(force)))
            .collect()
    }

    /// Where an operation is listed: by part of the plan, by instance, and within that in
    /// the order of events.
    fn position(&self, plan: &Plan, operation: Operation<'_>) -> (Part, usize, usize) {
        const PRE_HOOKS: usize = 1;
        const OBJECTS: usize = 2;
        const LAST: usize = usize::MAX;
        let wanted = |instance: &str, step| match self.context.desired.instances.index_of(instance)
        {
            Some(index) if !plan.scope.destroy => (Part::Wanted, index, step),
            _ => (Part::State, 0, 0),
        };
        let object = |instance: &str, key: &Key| {
            wanted(instance, OBJECTS + usize::from(kinds::of(key).rank))
        };
        match operation {
            Operation::Step(step) => {
                let mut first = plan
                    .procedures
                    .iter()
                    .flat_map(|it| it.before.iter().flatten());
                let index = self
                    .context
                    .desired
                    .instances
                    .index_of(&step.instance)
                    .unwrap_or(LAST);
                match first.any(|it| std::ptr::eq(it, step)) {
                    true => (Part::ServersFirst, index, 0),
                    false => (Part::ServersLast, 0, 0),
                }
            }
            Operation::Value(value) if value.instance == SECRETS => (Part::State, 1, 0),
            Operation::Value(value) if value.action != Action::Store => (Part::State, 0, 0),
            Operation::Value(value) => wanted(&value.instance, 0),
            Operation::Takeover(takeover) => wanted(&takeover.instance, 0),
            Operation::Write(decision) => object(&decision.wanted.instance, decision.wanted.key()),
            Operation::Record(record) => match &record.entry_id {
                Some(entry_id) => object(&record.instance, &entry_id.key),
                None => wanted(&record.instance, LAST),
            },
            Operation::Hook(run) if run.is_for_removal() => {
                let mut own = plan
                    .removals
                    .values()
                    .map(|it| it.instance() == run.wanted.instance && !it.is_container());
                let beside = if run.is_pre() {
                    own.position(|own| own)
                } else {
                    own.rposition(|own| own)
                };
                (
                    Part::Removals,
                    beside.unwrap_or(0),
                    if run.is_pre() { PRE_HOOKS } else { LAST },
                )
            }
            // After all that its pod needs.
            Operation::Hook(run) if run.phase == HookPhase::BeforeRollout => wanted(
                &run.wanted.instance,
                OBJECTS + usize::from(kinds::of(run.wanted.key()).rank) - 1,
            ),
            Operation::Hook(run) => wanted(
                &run.wanted.instance,
                if run.is_pre() { PRE_HOOKS } else { LAST },
            ),
            Operation::Remove(removal) => (
                Part::Removals,
                plan.removals.get_index_of(&removal.entry_id).unwrap_or(0),
                OBJECTS,
            ),
            Operation::Repin => (Part::State, LAST, 0),
        }
    }

    /// One operation as it may be shown.
    pub(crate) fn change(&self, operation: Operation<'_>, with_fields: bool) -> Change {
        let reporter = self.reporter;
        let mut change = match operation {
            Operation::Step(step) => return self.of_step(step, with_fields),
            Operation::Write(decision) => {
                let action = decision.action.unwrap_or(Action::Record);
                let fields = if with_fields {
                    fields_of(decision)
                } else {
                    Vec::new()
                };
                let mut key = decision.wanted.key().clone();
                if decision.wanted.pending {
                    key.name = unknown::marked(&key.name);
                }
                self.of_object(&decision.wanted.instance, action, &key, fields)
            }
            Operation::Hook(run) => self.of_object(
                &run.wanted.instance,
                Action::Run,
                run.wanted.key(),
                Vec::new(),
            ),
            Operation::Remove(removal) => {
                let action = removal.action.unwrap_or(Action::Record);
                let fields = if with_fields {
                    removal.fields.clone()
                } else {
                    Vec::new()
                };
                self.of_object(removal.instance(), action, &removal.entry_id.key, fields)
            }
            Operation::Takeover(Takeover {
                instance,
                key,
                trimmed,
                ..
            }) => {
                let action = if trimmed.is_some() {
                    Action::Update
                } else {
                    Action::Retire
                };
                self.of_state(instance, action, "StoredValue", &key.name, key.to_string())
            }
            Operation::Value(value) => self.of_state(
                &value.instance,
                value.action,
                "StoredValue",
                &value.key.name,
                value.key.to_string(),
            ),
            Operation::Record(record) => match &record.entry_id {
                Some(entry_id) => {
                    self.of_object(&record.instance, Action::Record, &entry_id.key, Vec::new())
                }
                None if record.instance == vars::HOLDER => self.of_state(
                    vars::HOLDER,
                    Action::Record,
                    "Vars",
                    vars::HOLDER,
                    "--var values".to_owned(),
                ),
                None => {
                    let name = &record.instance;
                    self.of_state(
                        name,
                        Action::Record,
                        "Instance",
                        name,
                        format!("instance {name}"),
                    )
                }
            },
            Operation::Repin => {
                let name = "lodestate.lock";
                self.of_state(
                    name,
                    Action::Record,
                    "LockFile",
                    name,
                    "new pins".to_owned(),
                )
            }
        };
        change.notes = match operation {
            Operation::Write(Decision {
                notes,
                wanted,
                predecessor,
                ..
            }) => {
                // A chart may have encoded the placeholder.
                let is_blurred = wanted.pending && !wanted.target().pending;
                let hides_unknown = with_fields && is_blurred && !unknown::within(wanted.body());
                let unknown = hides_unknown.then(|| "its values may differ after apply".to_owned());
                // For a changed one, the diff has the files that differ.
                let files = &wanted.object.files;
                let is_new = change.action == Action::Create && predecessor.is_none();
                let listed =
                    (is_new && !files.is_empty()).then(|| format!("with {}", files.join(", ")));
                notes
                    .iter()
                    .chain(&listed)
                    .map(|note| reporter.mask(note))
                    .chain(unknown)
                    .collect()
            }
            Operation::Hook(run) => run.notes.iter().map(|note| reporter.mask(note)).collect(),
            Operation::Remove(removal) if removal.action.is_none() => {
                let note = if removal.note.is_some() {
                    "it is left alone"
                } else {
                    "it is gone already"
                };
                vec![format!("{note}, and leaves state")]
            }
            Operation::Remove(removal) => removal
                .note
                .iter()
                .map(|note| reporter.word(note, removal.hint.clone()))
                .collect(),
            Operation::Value(value) => value
                .note
                .iter()
                .map(|note| reporter.word(note, value.hint.clone()))
                .collect(),
            Operation::Takeover(takeover) => vec![match takeover.trimmed {
                Some(_) => "the adopted objects leave it, and the rest stay Helm's".to_owned(),
                None => {
                    "Helm no longer lists the release; `lodestate forget` puts it back".to_owned()
                }
            }],
            Operation::Record(record) => vec![reporter.mask(&record.note)],
            Operation::Repin => vec!["state is saved with them".to_owned()],
            Operation::Step(_) => Vec::new(),
        };
        change
    }

    fn of_step(&self, step: &Step, with_fields: bool) -> Change {
        let mut words = steps::describe(step);
        words.fields.retain(|_| with_fields);
        let key = Key {
            target: step.cluster.clone(),
            group: String::new(),
            kind: words.kind.to_owned(),
            namespace: String::new(),
            name: step.node.clone(),
        };
        let notes = words.notes.iter();
        Change {
            object: self.reporter.mask(&words.object),
            notes: notes
                .map(|it| self.reporter.word(it, words.hint.clone()))
                .collect(),
            ..self.of_object(&step.instance, words.action, &key, words.fields.clone())
        }
    }

    fn of_object(
        &self,
        instance: &str,
        action: Action,
        key: &Key,
        mut fields: Vec<FieldChange>,
    ) -> Change {
        let reporter = self.reporter;
        for field in fields.iter_mut().filter(|_| !reporter.show_secrets) {
            diff::hide_secret_data(key, field);
            field
                .before
                .iter_mut()
                .chain(&mut field.after)
                .for_each(|value| reporter.masker.json(value));
            exposure::hide_displaced(field);
            exposure::hide_credentials(field);
            field.path = reporter.mask(&field.path);
        }
        Change {
            instance: instance.to_owned(),
            action,
            object: reporter.mask(&key.to_string()),
            cluster: self.target_name(&key.target),
            kind: key.kind.clone(),
            namespace: Some(reporter.mask(&key.namespace))
                .filter(|namespace| !namespace.is_empty()),
            name: reporter.mask(&key.name),
            notes: Vec::new(),
            fields,
        }
    }

    /// For what exists in state alone. Its content is never shown.
    fn of_state(
        &self,
        instance: &str,
        action: Action,
        kind: &str,
        name: &str,
        object: String,
    ) -> Change {
        Change {
            instance: instance.to_owned(),
            action,
            object: self.reporter.mask(&object),
            cluster: self.target_name(&self.context.state_namespace.target),
            kind: kind.to_owned(),
            namespace: None,
            name: self.reporter.mask(name),
            notes: Vec::new(),
            fields: Vec::new(),
        }
    }

    fn target_name(&self, id: &str) -> String {
        self.reporter.mask(
            self.context
                .desired
                .targets
                .get(id)
                .map_or(id, |target| &target.name),
        )
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    ServersFirst,
    Wanted,
    Removals,
    State,
    ServersLast,
}

fn fields_of(decision: &Decision) -> Vec<FieldChange> {
    let is_created = decision.predecessor.is_none()
        && decision.action == Some(Action::Create)
        && matches!(decision.writes, Writes::Kubernetes(_));
    let mut fields = if is_created {
        diff::created(decision.wanted.body())
    } else {
        decision.fields.clone()
    };
    for field in fields
        .iter_mut()
        .filter(|it| it.path.starts_with("binaryData"))
    {
        for value in field.before.iter_mut().chain(&mut field.after) {
            json::for_each_text(value, &mut |encoded| {
                let size = encoded.trim_end_matches('=').len() * 3 / 4;
                *encoded = format!("({size} bytes of binary data)");
            });
        }
    }
    if decision.has_placeholders {
        fields
            .iter_mut()
            .filter_map(|field| field.after.as_mut())
            .for_each(unknown::mark);
    }
    fields
}
