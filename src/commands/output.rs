use lodestate_model::{project::lookup, yaml};
use serde_json::Value;

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
};

/// Print the instances' outputs, as last applied
///
/// With a path, a string is printed bare and anything else as JSON.
#[derive(clap::Args)]
pub(crate) struct Output {
    /// One value, such as web.service.host or 'web.endpoints[0]'
    path: Option<String>,

    /// Print secrets instead of masking them
    #[arg(long)]
    show_secrets: bool,
}

impl Output {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.show_secrets = self.show_secrets;
        let project = app.applied_project()?;
        let id = project.id();
        let outputs = app.session(project, options).outputs().await?;
        if outputs.is_empty() {
            return Err(Failure::new(format!("{id} has no outputs yet; run `lodestate apply` first")));
        }
        let Some(path) = self.path else {
            let all = Value::Object(outputs);
            if app.output.is_json() {
                app.output.json(all)
            } else {
                app.output.document(&yaml::to_string(&all))
            }
            return Ok(Exit::Done);
        };
        match lookup(&outputs, &path)? {
            Value::String(text) if !app.output.is_json() => {
                app.output.value(&format!("{}\n", text.strip_suffix('\n').unwrap_or(text)));
            }
            value => app.output.json(value.clone()),
        }
        Ok(Exit::Done)
    }
}
