//! From an approved plan to a report. Whenever the plan may no longer hold it is made
//! again, and if the approved one does not cover the new one, that is put to the user.

use std::sync::Arc;

use futures::future::{BoxFuture, OptionFuture};

use super::{
    planning::{self, Planned},
    preparing::Approved,
    recording::Recording,
    setup::Setup,
    source::Source,
    stepping::{self, Stepping},
};
use crate::{
    apply::{self, Executed, servers::When},
    code::Code,
    error::{Error, Result},
    plan::approval::covers,
    report::{PlanView, Report},
    state::{Journal, Lease, State},
};

/// A run gives up if so many plans in a row are outdated before they are carried out.
const MOST_PLANS: usize = 10;

/// Shows a plan that has had to be made again, and succeeds if it may be applied. A plan
/// with refusals is only shown.
pub type Approve = Arc<dyn Fn(Arc<PlanView>) -> BoxFuture<'static, Result<Review>> + Send + Sync>;

/// How a plan came to be approved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Review {
    /// Nobody has stopped to read it, so what it observed is still fresh.
    Skipped,
    /// Someone has read it, for who knows how long. It is made again before anything is written.
    Done,
}

struct Rounds<'a> {
    setup: &'a Setup,
    approve: Approve,
    approved: Approved,
    /// How that was approved.
    review: Review,
    source: Source,
    /// Held from the first plan with changes to the end, but not while someone reads a plan.
    lease: Option<Lease>,
    stepping: Stepping,
    /// Identifies the state that the first plan was about.
    home: (String, lodestate_model::Key),
    /// What has been done so far.
    report: Option<Report>,
    /// The revision of that, and its state, for as long as the lease is held.
    recording: Option<(Recording, Arc<Journal>)>,
}

pub(super) async fn apply(
    setup: &Setup,
    planned: Planned,
    review: Review,
    approve: Approve,
) -> Report {
    let mut rounds = Rounds {
        setup,
        approve,
        approved: Approved::of(&planned.prepared),
        review,
        source: planned.source.clone(),
        lease: setup.kept_lease.lock().take(),
        stepping: Stepping::default(),
        home: home_of(&planned),
        report: None,
        recording: None,
    };
    let ended = match refusal(&planned) {
        Some(refusal) => Err(refusal),
        None => {
            rounds
                .run(Some(planned).filter(|_| review == Review::Skipped))
                .await
        }
    };
    let mut report = rounds.report.unwrap_or_default();
    if let Err(error) = ended {
        report.error = Some(setup.reporter.problem(error));
    }
    // The last plan may have had nothing to write.
    if let Some((recording, journal)) = &mut rounds.recording
        && !recording.agrees_with(&report)
    {
        recording.end(journal, &mut report, &setup.reporter).await;
    }
    let way_back = rounds.recording.and_then(|(it, _)| it.way_back());
    if let Some(number) = way_back
        && !report.changes.is_empty()
        && !setup.options.keeps_lock_after_failure
    {
        let advice = format!("To go back to revision {number}, run `lodestate rollback`.");
        report.advice = Some(setup.reporter.mask(&advice));
    }
    report.warnings.append(&mut rounds.stepping.warnings);
    if setup.options.keeps_lock_after_failure && !report.succeeded() {
        *setup.kept_lease.lock() = rounds.lease;
    } else if let Some(lease) = rounds.lease {
        lease.release().await;
    }
    report
}

impl Rounds<'_> {
    async fn run(&mut self, mut current: Option<Planned>) -> Result<()> {
        let mut why = None;
        for _ in 0..MOST_PLANS {
            if current.is_none() {
                current = self
                    .setup
                    .clone()
                    .interruptible(self.plan_again(why.take()))
                    .await?;
            }
            let Some(planned) = current.take() else {
                continue;
            };
            if self.stepping.lock(self.setup, &planned).await? {
                continue;
            }
            match self.prepare_servers(&planned).await {
                Some(true) => continue,
                Some(false) => return Ok(()),
                None => {}
            }
            if planned.connected.place.cluster.is_absent {
                return self.finish_servers(&planned).await;
            }
            why = self.outdated(&planned).await?;
            if why.is_some() {
                continue;
            }
            let Some(excess) = self.execute(&planned).await? else {
                return self.finish_servers(&planned).await;
            };
            why = Some(excess.to_string());
        }
        let message = format!(
            "things keep changing: {MOST_PLANS} plans in a row were outdated before they were done"
        );
        Err(Error::of(Code::PlanChanged, message).advise(why.unwrap_or_default()))
    }

    /// Takes the steps that come before the objects, and says whether they have succeeded; none
    /// if there are none. The objects are then planned again, against the cluster as it has become.
    async fn prepare_servers(&mut self, planned: &Planned) -> Option<bool> {
        let mut report = self
            .stepping
            .take(self.setup, planned, When::BeforeObjects)
            .await?;
        let has_succeeded = report.succeeded();
        if !has_succeeded && self.recording.is_none() {
            stepping::record_failure(self.setup, planned, &mut self.lease, &mut report).await;
        }
        self.source.expected = None;
        self.add(report);
        Some(has_succeeded)
    }

    /// Takes those that come after them, if all else has succeeded.
    async fn finish_servers(&mut self, planned: &Planned) -> Result<()> {
        if !self.report.iter().all(Report::succeeded) {
            return Ok(());
        }
        if stepping::resets_home(planned) {
            let recording = self.recording.take();
            if recording.is_some_and(|(_, journal)| !journal.read(State::is_empty)) {
                let message = "the servers are not reset, since something has been kept: `lodestate destroy` says what";
                return Err(Error::of(Code::HoldsData, message));
            }
            OptionFuture::from(self.lease.take().map(Lease::release)).await;
        }
        if let Some(last) = self
            .stepping
            .take(self.setup, planned, When::AfterObjects)
            .await
        {
            self.report.get_or_insert_default().extend(last);
        }
        Ok(())
    }

    fn add(&mut self, later: Report) {
        self.report = Some(self.report.take().unwrap_or_default().followed_by(later));
    }

    /// A new plan that may be applied; none if someone has had to read it first. `why`
    /// says what is known to have outdated the last one.
    async fn plan_again(&mut self, why: Option<String>) -> Result<Option<Planned>> {
        let reporter = &self.setup.reporter;
        if let Some(why) = &why {
            reporter.notice(format!("{why}, so the plan is made again"));
        }
        self.source = self.source.reload()?;
        let destroy = self.approved.plan.scope.destroy;
        self.approved
            .changed_cluster
            .clone_from(&self.stepping.changed);
        let fresh = planning::make(
            self.source.clone(),
            self.setup,
            destroy,
            Some(&self.approved),
        )
        .await?;
        if home_of(&fresh) != self.home {
            let message = "the project's name, or the place of its state, has changed since the plan: run it again";
            return Err(Error::of(Code::PlanChanged, message));
        }
        let excess = covers(&self.approved.plan, &fresh.prepared.plan).err();
        tracing::debug!(
            excess = excess.as_ref().map(Error::to_string),
            "compared the new plan with the approved one"
        );
        if let Some(excess) = excess.as_ref().filter(|_| why.is_none()) {
            reporter.notice(excess.to_string());
        }
        let refusal = refusal(&fresh);
        self.approved = Approved::of(&fresh.prepared);
        if excess.is_none() && refusal.is_none() {
            return Ok(Some(fresh));
        }
        if self.review == Review::Done {
            self.stepping.unlock();
        }
        if let Some(lease) = self.lease.take_if(|_| self.review == Review::Done) {
            self.recording = None;
            lease.release().await;
        }
        let answer = (self.approve)(Arc::new(fresh.view())).await;
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        self.review = answer.map_err(|error| excess.into_iter().fold(error, Error::about))?;
        Ok(Some(fresh).filter(|_| self.review == Review::Skipped))
    }

    /// Takes the lease if the plan has changes, and then says why the plan no longer
    /// holds, if it does not.
    async fn outdated(&mut self, planned: &Planned) -> Result<Option<String>> {
        if !planned.prepared.plan.has_changes() {
            return Ok(None);
        }
        if self.lease.is_none() {
            self.lease = Some(self.setup.lock(&planned.connected.place).await?);
        }
        if self
            .setup
            .interruptible(planned.connected.store.is_stale())
            .await?
        {
            return Ok(Some("Another run has changed the project".to_owned()));
        }
        Ok(planned
            .source
            .files
            .changed()
            .map(|file| format!("{file} has changed")))
    }

    /// Carries out a plan, and adds that to the report. Returns what would have gone beyond
    /// it, if a new plan can finish the work.
    async fn execute(&mut self, planned: &Planned) -> Result<Option<Error>> {
        let Planned {
            connected,
            prepared,
            ..
        } = planned;
        let Setup {
            reporter,
            interrupt,
            ..
        } = self.setup;
        let plan = &prepared.plan;
        let state = prepared.context.state.clone();
        let lock = connected.lock_file();
        match (plan.scope.destroy, plan.has_changes()) {
            (false, true) => self.setup.save_pins(lock),
            (false, false) if lock.is_unpinned() => {
                reporter.notice(
                    "lodestate.lock does not pin this project yet: `lodestate apply --repin` writes it",
                );
            }
            _ => {}
        }
        let journal = Journal::new(connected.store.clone(), state, &prepared.context.lineage);
        let journal = Arc::new(journal);
        let mut recording = match self.recording.take_if(|_| plan.has_changes()) {
            Some((recording, _)) => Some(recording),
            None if plan.has_changes() => Some(
                self.setup
                    .interruptible(Recording::new(self.setup, planned))
                    .await?,
            ),
            None => None,
        };
        recording
            .iter_mut()
            .for_each(|it| it.add(planned, &journal));
        let waiting = self.setup.waiting();
        let on_begin = async {
            OptionFuture::from(recording.as_mut().map(Recording::begin))
                .await
                .unwrap_or(Ok(()))
        };
        let Executed { report, excess } = apply::execute(
            prepared.clone(),
            journal.clone(),
            waiting,
            interrupt,
            on_begin,
        )
        .await;
        let mut report = match self.report.take() {
            Some(earlier) => earlier.followed_by(report),
            None => report,
        };
        if let Some(mut recording) = recording {
            recording.end(&journal, &mut report, reporter).await;
            report.revision = recording.number();
            // Its name may come again, for a state that another checkout makes.
            if planned.source.project.is_preview
                && journal.read(State::is_empty)
                && let Err(error) = connected.lock_file().unpin()
            {
                report.warnings.push(reporter.error(error).to_string());
            }
            self.recording = Some((recording, journal));
            // From now on it is this run that changes the state.
            self.source.expected = None;
        }
        let excess = excess.filter(|_| report.error.is_none());
        self.report = Some(report);
        Ok(excess)
    }
}

fn home_of(planned: &Planned) -> (String, lodestate_model::Key) {
    (
        planned.source.project.id(),
        planned.connected.state_namespace(),
    )
}

/// All the refusals of a plan as one error.
fn refusal(planned: &Planned) -> Option<Error> {
    let refusals = planned.prepared.plan.refusals.iter();
    let problems = Vec::from_iter(refusals.map(|it| planned.reporter.problem(it.clone())));
    let messages = Vec::from_iter(problems.iter().map(|it| it.message.as_str()));
    Some(Error::of(problems.first()?.code, messages.join("\n")))
}
