use lodestate_model::Masker;
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    show::manifest,
};

/// About how many bytes are written at once.
const BATCH: usize = 1 << 16;

/// Print the project's objects as YAML, with no cluster
///
/// Secrets are masked, and values that only a cluster can give read "(known after
/// apply)". What is only patched, or lives outside Kubernetes, is marked by a comment.
#[derive(clap::Args)]
pub(crate) struct Render {
    /// Only this instance, with its dependencies; may be repeated
    #[arg(short, long, value_name = "INSTANCE", value_delimiter = ',')]
    target: Vec<String>,

    /// Print secrets instead of masking them
    #[arg(long)]
    show_secrets: bool,
}

impl Render {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        (options.targets, options.show_secrets) = (self.target, self.show_secrets);
        let objects = app.session(options)?.render().await?;
        // Each object has lost its own secrets. What is left may equal another's only by chance.
        app.output.mask_with(&Masker::default());
        if app.output.is_json() {
            app.output.json(json!(objects));
            return Ok(Exit::Done);
        }
        let mut text = String::new();
        for rendered in &objects {
            text += &manifest::document(rendered);
            if text.len() > BATCH {
                app.output.document(&std::mem::take(&mut text));
            }
        }
        app.output.document(&text);
        Ok(Exit::Done)
    }
}
