use std::path::PathBuf;

use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    files,
    flags::{Intent, Planning},
    show::{self, progress},
    text::{self, Text},
};

/// Show what apply would change, field by field; writes nothing
///
/// The server's dry run is compared with the live objects, so defaults never show as
/// changes. A plan that apply would refuse exits with 1.
#[derive(clap::Args)]
pub(crate) struct Plan {
    /// Exit with 2 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,

    /// Show what destroy would remove instead
    #[arg(long)]
    destroy: bool,

    /// Save the plan for `lodestate apply FILE`; the file holds no secret
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// How to print the plan
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,

    /// Make no dry run, so that the rights to get and list are enough
    #[arg(long)]
    read_only: bool,

    #[command(flatten)]
    intent: Intent,

    #[command(flatten)]
    planning: Planning,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For a comment on a pull request
    Markdown,
}

impl Plan {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        self.planning.set(&mut options);
        self.intent.set(&mut options);
        options.read_only = self.read_only;
        let session = app.session(options)?;
        let output = &app.output;
        let planned = if self.destroy {
            progress::during(output, "Planning", session.plan_destroy()).await?
        } else {
            progress::during(output, "Planning", session.plan()).await?
        };
        let plan = &planned.view();
        let out = self.out.as_ref().filter(|_| plan.refusals.is_empty());
        if let Some(file) = out {
            files::write_plan(file, &session.save(&planned)?)?;
        }
        let verbose = self.planning.verbose;
        match self.format {
            Format::Text => output.result(json!(plan), || show::plan::plan(plan, verbose)),
            Format::Markdown => {
                output.document(&show::markdown::plan(plan, verbose, &|it| output.clean(it)))
            }
        }
        if let Some(file) = out {
            let words = format!(
                "Saved to {}, which `lodestate apply FILE` applies.",
                file.display()
            );
            output.say(Text::of(text::DIM, words));
        }
        Ok(if !plan.refusals.is_empty() {
            Exit::Failed
        } else if self.detailed_exitcode && plan.has_changes {
            Exit::ChangesPending
        } else {
            Exit::Done
        })
    }
}
