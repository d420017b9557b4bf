//! The user's say over a plan: it is shown and confirmed, and again whenever it has to be
//! made anew.

use std::{io::IsTerminal, sync::Arc, time::Instant};

use lodestate_engine::{Approve, Code, Error, PlanView, Planned, Report, Review, Session};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    app::App,
    ask,
    failure::{self, Exit, Result},
    flags::Consent,
    show,
    text::{self, Text},
};

#[derive(Clone)]
pub(crate) struct Reviewer {
    pub(crate) app: Arc<App>,
    pub(crate) consent: Consent,
    pub(crate) verbose: bool,
}

/// A run that has ended, and whose text has been printed.
pub(crate) struct Ended {
    /// The last one that was made.
    pub(crate) plan: Arc<PlanView>,
    /// None if the first plan was refused.
    pub(crate) report: Option<Report>,
}

impl Ended {
    pub(crate) fn succeeded(&self) -> bool {
        self.report.as_ref().is_some_and(Report::succeeded)
    }

    pub(crate) fn json(&self) -> Value {
        let mut result =
            json!({"succeeded": self.succeeded(), "plan": self.plan, "report": self.report});
        if let Some(error) = self.report.as_ref().and_then(|it| it.error.as_ref()) {
            result["error"] = failure::json(error.code, &error.message, &[]);
        }
        result
    }

    /// For a command that has nothing to add.
    pub(crate) fn finish(self, app: &App) -> Exit {
        if app.output.is_json() {
            app.output.json(self.json());
        }
        if self.succeeded() {
            Exit::Done
        } else {
            Exit::Failed
        }
    }
}

impl Reviewer {
    pub(crate) async fn carry_out(&self, session: &Session, planned: Planned) -> Result<Ended> {
        let output = self.app.output.clone();
        let mut plan = planned.view();
        self.show(&plan);
        if !output.is_json() {
            // They have been shown, and may take as much room as all the manifests.
            plan.changes
                .iter_mut()
                .for_each(|it| it.fields = Vec::new());
        }
        let plan = Arc::new(plan);
        if !plan.refusals.is_empty() {
            return Ok(Ended { plan, report: None });
        }
        let review = self.confirm(&plan, "nothing was changed").await?;
        let start = Instant::now();
        let latest = Arc::new(Mutex::new(plan));
        let report = session
            .apply(planned, review, self.clone().again(latest.clone()))
            .await;
        let plan = latest.lock().clone();
        output.clear_bars();
        if !output.is_json() {
            output.print(show::summary::summary(&plan, &report, start.elapsed()));
        }
        // A plan that was shown with its refusals has said it all.
        if let Some(error) = report
            .error
            .as_ref()
            .filter(|_| plan.refusals.is_empty() || output.is_json())
        {
            output.say(Text::labelled(text::BAD, "error", &error.message));
        }
        if let Some(advice) = &report.advice {
            output.say(Text::of(text::DIM, format!("\n{advice}")));
        }
        Ok(Ended {
            plan,
            report: Some(report),
        })
    }

    fn show(&self, plan: &PlanView) {
        let output = &self.app.output;
        // Nobody should confirm a plan that went to a file or a pipe unseen.
        let is_redirected = output.is_json() || !std::io::stdout().is_terminal();
        if is_redirected && self.consent == Consent::Asked && ask::is_possible() {
            output.say(show::plan::plan(plan, self.verbose));
        }
        if !output.is_json() {
            output.print(show::plan::plan(plan, self.verbose));
        }
    }

    /// `otherwise` says what it means if the answer is no.
    async fn confirm(&self, plan: &PlanView, otherwise: &str) -> Result<Review, Error> {
        if !plan.has_changes {
            return Ok(Review::Skipped);
        }
        let asks = self.consent == Consent::Asked;
        if asks {
            let question = match plan.rolls_back_to {
                Some(number) => &format!("Roll back to revision {number}?"),
                None if plan.destroy => "Destroy these objects?",
                None => "Apply these changes?",
            };
            ask::confirm_or(&self.app, question, otherwise).await?;
        }
        self.app.output.say(Text::of(text::PLAIN, ""));
        Ok(if asks { Review::Done } else { Review::Skipped })
    }

    /// Reviews each plan that takes the place of the approved one, and leaves it in `latest`.
    fn again(self, latest: Arc<Mutex<Arc<PlanView>>>) -> Approve {
        Arc::new(move |plan| {
            *latest.lock() = plan.clone();
            let reviewer = self.clone();
            Box::pin(async move {
                let output = &reviewer.app.output;
                output.clear_bars();
                // The JSON comes at the end and has only the last plan, so the log is
                // where each one stands.
                if output.is_json() && reviewer.consent != Consent::Asked {
                    output.say(show::plan::plan(&plan, reviewer.verbose));
                }
                if !output.is_json() {
                    output.print(Text::of(text::PLAIN, ""));
                }
                reviewer.show(&plan);
                if !plan.refusals.is_empty() {
                    return Err(Error::of(Code::NotApproved, "the new plan is refused"));
                }
                if reviewer.consent == Consent::Saved {
                    return Err(Error::of(
                        Code::PlanChanged,
                        "the run has stopped. Plan again",
                    ));
                }
                reviewer
                    .confirm(&plan, "the new plan was not applied")
                    .await
            })
        })
    }
}
