use std::path::PathBuf;

use lodestate_engine::{Code, Disk};
use lodestate_model::{
    highstate,
    project::{Diagnostics, Files},
};
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    files,
    text::{self, Text, count},
};

/// Convert a Highstate project into a project file
///
/// The project goes to stdout. Whatever could not be carried over is listed on stderr,
/// and in comments at the top of the project. No cluster is touched.
#[derive(clap::Args)]
pub(crate) struct Import {
    /// Highstate's file, such as projects/shop.yaml
    source: PathBuf,

    /// The project's name [default: the file's]
    #[arg(long)]
    name: Option<String>,

    /// Write the project to this new file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Import {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        if let Some(file) = self
            .output
            .as_ref()
            .filter(|file| file.symlink_metadata().is_ok())
        {
            return Err(Failure::of(
                Code::File,
                format!("{} exists already; name another file", file.display()),
            ));
        }
        let bytes = Disk
            .read(&self.source)
            .map_err(Failure::on("read", &self.source))?;
        let name = self.name.unwrap_or_else(|| {
            self.source
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        });
        let converted =
            highstate::convert(&self.source.to_string_lossy(), &bytes, &name, &app.registry)
                .map_err(|problem| Diagnostics(vec![problem]))?;
        if let Some(file) = &self.output {
            files::write(file, &converted.yaml)?;
        }
        if app.output.is_json() {
            app.output.json(json!(converted));
            return Ok(Exit::Done);
        }
        if self.output.is_none() {
            app.output.document(&converted.yaml);
        }
        converted
            .notes
            .iter()
            .for_each(|note| app.output.warn(&note.to_string()));
        let instances = count(converted.instances, "instance");
        let notes = count(converted.notes.len(), "note");
        let summary = format!("Converted {instances}, with {notes}. Next: `lodestate validate`.");
        app.output.say(Text::of(text::PLAIN, summary));
        Ok(Exit::Done)
    }
}
