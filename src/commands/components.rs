use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    show::component,
};

/// List the components, or describe one: an example, its args, inputs and outputs
///
/// In a project, its own composites are included.
#[derive(clap::Args)]
pub(crate) struct Components {
    /// A type id, such as k8s.apps.workload.v1
    #[arg(value_name = "TYPE")]
    id: Option<String>,
}

impl Components {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let catalog = app.catalog()?;
        match self.id {
            Some(id) => {
                let described = catalog.find(&id)?;
                app.output
                    .result(json!(described), || component::describe(described));
            }
            None => app
                .output
                .result(json!(catalog), || component::list(&catalog)),
        }
        Ok(Exit::Done)
    }
}
