//! Making the revision of a run. It is stored before the first write, so that a killed run
//! has one too, and again with its outcome.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use lodestate_model::{MASK, credentials, project::SecretSource};

use super::{
    planning::Planned,
    recipe::{Log, Recipe, secret_digest, with_path},
    setup::Setup,
    source::Source,
};
use crate::{
    apply::Prepared,
    error::Result,
    kinds::databases,
    origin::Origin,
    plan::{self, baseline, vars, view::Viewer},
    report::{Action, Change, Outcome, Report},
    reporter::Reporter,
    revision::{Command, Revision, RunOutcome},
    state::{
        Applied, Journal, Run, StateChange,
        history::{Head, History, rollback_target},
    },
};

pub(super) struct Recording {
    history: History,
    head: Head,
    /// Whether the history has it.
    is_stored: bool,
    /// The revision before, if it has turned out to be good after all.
    recovered: Option<Head>,
    /// The changes of all its plans.
    planned: Vec<Change>,
    /// The latest of those plans.
    latest: Planned,
    /// How many answers about files the head has.
    bundled: usize,
    reporter: Reporter,
    shows_secrets: bool,
}

impl Recording {
    /// For a run that holds the lease, and is about to carry out `planned`.
    pub(super) async fn new(setup: &Setup, planned: &Planned) -> Result<Self> {
        let context = &planned.prepared.context;
        let plan = &planned.prepared.plan;
        let source = &planned.source;
        let (history, origin) = tokio::join!(
            History::read(&planned.connected.place),
            Origin::of(source.folder())
        );
        let mut history = history?;
        let reporter = setup.reporter.for_storage();
        let previous = history.of(&context.lineage).pop();
        let recovered = previous
            .filter(|it| it.is_written && !it.summary.is_good())
            .filter(|_| baseline::finds_all_ready(context, plan));
        let follows_whole = previous.is_some_and(|it| it.summary.is_good() || recovered.is_some());
        let is_whole =
            plan.scope.is_whole() || (follows_whole && baseline::finds_rest_applied(context, plan));
        let recovered = recovered.cloned().map(|mut head| {
            head.summary.outcome = RunOutcome::Recovered;
            head
        });
        let replayed = source.replay.as_ref().map(|it| &it.revision);
        let last_run = context.state.inventory.last_run();
        let is_private = |(name, value): &(String, String)| {
            vars::is_private(context, &source.project, name, value)
        };
        let shown = |var: (String, String)| {
            let value = if is_private(&var) { MASK } else { &var.1 };
            (var.0.clone(), reporter.mask(value))
        };
        let private = source
            .vars()
            .filter(|it| is_private(it) && !it.1.is_empty());
        let message = setup.options.message.clone();
        let message =
            message.map(|it| private.fold(it, |text, (_, value)| text.replace(&value, MASK)));
        let summary = Revision {
            revision: history
                .last_number()
                .max(last_run.map_or(0, |it| it.revision))
                + 1,
            time: Timestamp::now(),
            command: match replayed {
                Some(_) => Command::Rollback,
                None if plan.scope.destroy => Command::Destroy,
                None => Command::Apply,
            },
            rolled_back_to: replayed.map(|it| it.revision),
            outcome: RunOutcome::Unfinished,
            targets: plan.scope.targets.clone(),
            is_partial: !is_whole,
            counts: BTreeMap::new(),
            vars: source.vars().map(shown).collect(),
            message: message.map(|it| reporter.mask(&it)),
            actor: origin.actor,
            commit: replayed.map_or(origin.commit, |it| it.commit.clone()),
            is_dirty: replayed.map_or(origin.is_dirty, |it| it.is_dirty),
        };
        let head = Head {
            lineage: context.lineage.clone(),
            summary,
            is_written: false,
            secret_digests: BTreeMap::new(),
            log: history.pack(&Log::default())?,
            recipe: None,
            files: Vec::new(),
        };
        Ok(Self {
            history,
            head,
            is_stored: false,
            recovered,
            planned: Vec::new(),
            latest: planned.clone(),
            bundled: 0,
            reporter,
            shows_secrets: setup.options.show_secrets,
        })
    }

    /// Its number, once the history has it.
    pub(super) fn number(&self) -> Option<u64> {
        self.is_stored.then(|| self.head.number())
    }

    /// Whether it already says that the run has ended as `report` does.
    pub(super) fn agrees_with(&self, report: &Report) -> bool {
        self.head.summary.outcome == outcome_of(report)
    }

    /// Adds a plan that is about to be carried out with `journal`.
    pub(super) fn add(&mut self, planned: &Planned, journal: &Journal) {
        let viewer = Viewer {
            context: &planned.prepared.context,
            reporter: &self.reporter,
        };
        let changes = viewer.for_history(&planned.prepared.plan);
        let anew: BTreeSet<_> = changes.iter().map(identity).collect();
        self.planned.retain(|it| !anew.contains(&identity(it)));
        self.planned.extend(changes);
        self.latest = planned.clone();
        self.bundled = 0;
        self.set_outcome(RunOutcome::Unfinished, journal);
    }

    /// Stores it as unfinished.
    pub(super) async fn begin(&mut self) -> Result<()> {
        let log = Log {
            changes: self.planned.clone(),
            ..Log::default()
        };
        let saving = async {
            if let Some(head) = self.recovered.take() {
                self.history.save(head).await?;
            }
            self.save(log).await
        };
        match saving.await {
            Ok(()) => Ok(()),
            // These are the ways out, as of a full quota.
            Err(error) if self.head.summary.command != Command::Apply => {
                let error = error.about("The run goes on, though its revision cannot be stored");
                self.reporter.notice(error.to_string());
                Ok(())
            }
            Err(error) => {
                Err(error.about("the run has stopped, since its revision cannot be stored"))
            }
        }
    }

    /// Commits the `journal`, and stores how the run has ended so far. What goes wrong
    /// with that is added to its `report`.
    pub(super) async fn end(
        &mut self,
        journal: &Arc<Journal>,
        report: &mut Report,
        reporter: &Reporter,
    ) {
        self.set_outcome(outcome_of(report), journal);
        if let Err(error) = journal.commit().await {
            report.error.get_or_insert(reporter.problem(error));
            self.head.summary.outcome = outcome_of(report);
        }
        // The history has gone with the state.
        self.is_stored &= !journal.read(|state| state.is_empty());
        let Some(number) = self.number() else { return };
        let log = self.log_of(report);
        let has_run = log.changes.iter().any(|it| it.action == Action::Run);
        self.head.is_written = log.not_reached.is_empty() && !has_run && self.head.recipe.is_some();
        let kept = self.latest.source.history_length();
        let saving = async {
            self.save(log).await?;
            self.history.trim(&self.head.lineage, kept).await
        };
        if let Err(error) = saving.await {
            let error = error.about(format!(
                "the history may not say how revision {number} has ended"
            ));
            report.warnings.push(reporter.error(error).to_string());
        }
    }

    /// The revision that `rollback` would go to, if this is an apply that has failed.
    pub(super) fn way_back(&self) -> Option<u64> {
        let summary = &self.head.summary;
        if summary.command != Command::Apply || summary.outcome != RunOutcome::Failed {
            return None;
        }
        let heads = self.history.of(&self.head.lineage);
        let revisions = Vec::from_iter(heads.iter().map(|it| &it.summary));
        rollback_target(&revisions, self.number()?).map(|it| it.revision)
    }

    fn set_outcome(&mut self, outcome: RunOutcome, journal: &Journal) {
        let summary = &mut self.head.summary;
        summary.outcome = outcome;
        let run = Run {
            project: self.latest.source.project.id(),
            revision: summary.revision,
            command: summary.command,
            outcome,
        };
        journal.record([StateChange::Applied(Applied {
            by: summary.actor.clone(),
            at: summary.time,
            run: Some(run),
        })]);
    }

    async fn save(&mut self, log: Log) -> Result<()> {
        let counts = &mut self.head.summary.counts;
        counts.clear();
        for change in log.changes.iter().filter(|it| it.action != Action::Keep) {
            *counts.entry(change.action).or_default() += 1;
        }
        self.head.log = self.history.pack(&log)?;
        // An instance may read more once it has real values.
        let bundle = self.latest.source.files.bundle();
        if self.head.summary.command != Command::Destroy && bundle.len() != self.bundled {
            self.bundled = bundle.len();
            let pieces = bundle.pieces();
            let files = pieces.iter().map(|piece| self.history.pack(piece));
            self.head.files = files.collect::<Result<_>>()?;
            self.head.recipe = Some(self.history.pack(&recipe(&self.latest))?);
            self.head.secret_digests = secret_digests(&self.latest);
        }
        let span = tracing::debug_span!("step", name = "save revision");
        tracing::Instrument::instrument(self.history.save(self.head.clone()), span).await?;
        self.is_stored = true;
        Ok(())
    }

    fn log_of(&self, report: &Report) -> Log {
        let mut done: HashMap<_, _> = report.changes.iter().map(|it| (identity(it), it)).collect();
        let mut log = Log::default();
        for change in &self.planned {
            let writes_nothing = matches!(change.action, Action::Record | Action::Keep);
            match done.remove(&identity(change)) {
                Some(_) => log.changes.push(change.clone()),
                None if writes_nothing && report.succeeded() => log.changes.push(change.clone()),
                // A run that succeeds may have needed less.
                None if writes_nothing || report.succeeded() => {}
                None => log.not_reached.push(change.clone()),
            }
        }
        let unplanned = report
            .changes
            .iter()
            .filter(|it| done.contains_key(&identity(it)));
        log.changes.extend(unplanned.map(|it| Change {
            notes: Vec::new(),
            ..it.clone()
        }));
        // Logs that were shown unmasked cannot be masked afterwards.
        let stored = |text: &str| match self.shows_secrets {
            true => self.reporter.mask(text.lines().next().unwrap_or_default()),
            false => text.to_owned(),
        };
        let desired = &self.latest.prepared.context.desired;
        for instance in &report.instances {
            let name = &instance.name;
            if let Outcome::Failed { reason, .. } = &instance.outcome {
                log.failures.push(format!("{name}: {}", stored(reason)));
                log.failed.insert(name.clone());
            }
            let index = desired
                .instances
                .index_of(name)
                .filter(|_| instance.outcome.is_success());
            for wanted in index
                .and_then(|it| desired.result(it))
                .iter()
                .flat_map(|it| &it.objects)
            {
                let images = databases::images(wanted.key(), wanted.body());
                log.databases
                    .extend(images.map(|it| (wanted.key().clone(), it.to_owned())));
            }
        }
        // The error that has ended a run is also that of each instance that was under way.
        let error = report.error.iter().map(|it| stored(&it.message));
        let is_new = |error: &String| !log.failures.iter().any(|it| it.ends_with(error));
        let error = error.clone().find(is_new);
        log.failures.extend(error);
        log
    }
}

fn outcome_of(report: &Report) -> RunOutcome {
    if report.succeeded() {
        RunOutcome::Succeeded
    } else if report.is_interrupted() {
        RunOutcome::Interrupted
    } else {
        RunOutcome::Failed
    }
}

/// What a change of a plan and its report have in common.
fn identity(change: &Change) -> (Action, &str, &str) {
    (change.action, &change.cluster, &change.object)
}

fn recipe(planned: &Planned) -> Recipe {
    let source: &Source = &planned.source;
    let project = &source.project;
    let Prepared { context, plan, .. } = &planned.prepared;
    let (withheld, vars): (Vec<_>, _) = source
        .vars()
        .partition(|(name, value)| vars::is_private(context, project, name, value));
    let was_given = |name: &String| withheld.iter().any(|(other, _)| other == name);
    let names = project.vars.keys();
    let credential_vars = names.filter(|name| credentials::is_name(name) || was_given(name));
    let from_folder = |path: &std::path::PathBuf| {
        let inside = path.strip_prefix(source.folder()).unwrap_or(path);
        inside.to_string_lossy().into_owned().into()
    };
    let rotations = match &source.replay {
        Some(replay) => replay.successors.clone(),
        None => plan::rotations(context, plan),
    };
    let secrets = project.secrets.iter();
    Recipe {
        file: project.file.to_string_lossy().into_owned(),
        current_dir: project.current_dir.to_string_lossy().into_owned(),
        vars,
        credential_vars: credential_vars
            .map(|name| (name.clone(), was_given(name)))
            .collect(),
        pins: planned.connected.lock_file().in_force(),
        outputs: planned.connected.opened.sources.offers.used(),
        secrets: secrets
            .map(|(name, it)| (name.clone(), with_path(it, &from_folder)))
            .collect(),
        rotations,
    }
}

fn secret_digests(planned: &Planned) -> BTreeMap<String, String> {
    let evaluator = &planned.prepared.pass.evaluator;
    let secrets = evaluator.project.secrets.iter();
    let given = secrets.filter(|(_, source)| !matches!(source, SecretSource::Generated(_)));
    let digest = |name: &String| {
        let value = evaluator.secrets.get(name).ok()?;
        Some((name.clone(), secret_digest(&evaluator.digest_key, value)))
    };
    given.filter_map(|(name, _)| digest(name)).collect()
}
