use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    text::{self, Text, count},
};

/// Check types, references and cycles, with no cluster
///
/// Every component is also called with its arguments, so mistakes that no schema can see
/// are found too. It needs no secret's value, and downloads nothing. So charts, and the
/// instances that use their outputs, are checked only against their schemas: `render`
/// checks the rest.
#[derive(clap::Args)]
pub(crate) struct Validate {}

impl Validate {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let session = app.session(app.options())?;
        let id = session.project().id();
        let instances = session.project().instances.len();
        let warnings = session.validate().await?;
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
