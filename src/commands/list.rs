use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    show::{self, progress},
};

/// List the projects and environments in a cluster, with their age and last outcome
///
/// The cluster is the one with the state of the project in this folder; with no project, or
/// with --kubeconfig or --context, the one that kubectl would use. It needs the right to list
/// ConfigMaps, and none to Secrets.
#[derive(clap::Args)]
#[command(visible_alias = "ls")]
pub(crate) struct List {
    /// Only those whose state is in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
}

impl List {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let output = &app.output;
        let namespace = self.namespace.as_deref();
        let flags = &app.flags;
        let is_named = flags.file.is_some() || flags.environment.is_some();
        let has_cluster = flags.kubeconfig.is_some() || flags.context.is_some();
        let session = match is_named {
            true => Some(app.session(app.options())?),
            false if has_cluster || app.file().is_err() => None,
            // Its cluster may be left to its environments.
            false => app
                .load()?
                .project
                .and_then(|it| it.state.cluster)
                .map(|_| app.session(app.options()))
                .transpose()?,
        };
        let listed = match session {
            Some(session) => progress::during(output, "Reading", session.list(namespace)).await?,
            None => {
                let options = app.options();
                output.mask_with(&options.masker);
                let listing = lodestate_engine::list(&options, progress::events(output), namespace);
                progress::during(output, "Reading", listing).await?
            }
        };
        output.result(json!(listed), || show::projects::table(&listed));
        Ok(Exit::Done)
    }
}
