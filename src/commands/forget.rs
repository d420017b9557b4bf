use serde_json::json;

use crate::{
    app::App,
    ask,
    failure::{Exit, Result},
    text::{self, Text, count},
};

/// Stop managing instances without deleting their objects
///
/// Use it to hand objects over to something else, or when their cluster is gone for good.
/// Remove the instances from the project too, or the next apply will want their objects
/// again. The objects lose the project's label, and a release that was adopted is Helm's
/// again.
#[derive(clap::Args)]
pub(crate) struct Forget {
    /// The instances to drop from state
    #[arg(required = true, value_name = "INSTANCE")]
    instances: Vec<String>,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

impl Forget {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let session = app.session(app.options())?;
        let names = self.instances.join(", ");
        if !self.yes {
            ask::confirm(
                app,
                &format!("Stop managing {names}, and leave the objects in place?"),
            )
            .await?;
        }
        let objects = session.forget(&self.instances).await?;
        app.output.result(
            json!({"instances": self.instances, "objects": objects}),
            || {
                let left = count(objects.len(), "object");
                let mut text = Text::of(
                    text::PLAIN,
                    format!("Forgot {names}, and left {left} in place."),
                );
                for object in &objects {
                    text.indent(2).line(text::PLAIN, object);
                }
                text
            },
        );
        Ok(Exit::Done)
    }
}
