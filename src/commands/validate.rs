use lodestate_model::project::{LoadOptions, environments};
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    text::{self, Text, count},
};

/// Check types, references and cycles, with no cluster
///
/// Every component is also called with its arguments, so mistakes that no schema can see
/// are found too. It needs no secret's value, and downloads only composites. So charts, and the
/// instances that use their outputs or another project's, are checked only against their schemas: `render`
/// checks the rest.
#[derive(clap::Args)]
pub(crate) struct Validate {}

impl Validate {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let checked = match check(app, app.load_options()?).await {
            Ok(checked) => checked,
            Err(failure) => check_environments(app).await?.ok_or(failure)?,
        };
        let Checked {
            id,
            instances,
            warnings,
        } = checked;
        warnings.iter().for_each(|warning| app.output.warn(warning));
        app.output.result(
            json!({"project": id, "instances": instances, "warnings": warnings}),
            || {
                let mut text = Text::default();
                text.add(text::GOOD, "✓ ").line(
                    text::PLAIN,
                    format!("{id} is valid: {}.", count(instances, "instance")),
                );
                text
            },
        );
        Ok(Exit::Done)
    }
}

struct Checked {
    id: String,
    instances: usize,
    warnings: Vec<String>,
}

async fn check(app: &App, options: LoadOptions) -> Result<Checked> {
    let session = app.session_on(&app.file()?, options, app.options())?;
    Ok(Checked {
        warnings: session.validate().await?,
        id: session.project().id(),
        instances: session.project().instances.len(),
    })
}

/// A project may leave its vars to its environments. If none is chosen, each is checked
/// in its place. None if there are none to choose from.
async fn check_environments(app: &App) -> Result<Option<Checked>> {
    let loaded = app.load()?;
    let is_chosen = app.flags.environment.is_some()
        || app.flags.no_environment
        || loaded.project.is_some_and(|it| it.environment.is_some());
    let mut all: Option<Checked> = None;
    for environment in loaded
        .outline
        .environments
        .into_iter()
        .filter(|_| !is_chosen)
    {
        let options = LoadOptions {
            environment: Some(environments::example(&environment)),
            ..app.load_options()?
        };
        let mut checked = check(app, options).await?;
        if let Some(earlier) = all {
            checked.id = format!("{}, {}", earlier.id, checked.id);
            checked.instances = checked.instances.max(earlier.instances);
            checked.warnings.splice(..0, earlier.warnings);
        }
        all = Some(checked);
    }
    Ok(all)
}
