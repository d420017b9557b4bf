use crate::{
    app::App,
    failure::{Exit, Result},
};

/// Print the JSON Schema of a project file, for editors
///
/// It covers the project's own composites too. To refresh the one that init wrote:
/// lodestate schema > lodestate.schema.json
#[derive(clap::Args)]
pub(crate) struct Schema {}

impl Schema {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        app.output.json(app.catalog()?.project_schema());
        Ok(Exit::Done)
    }
}
