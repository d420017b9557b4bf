use std::path::Path;

use crate::{
    app::App,
    failure::{Exit, Result},
};

/// Print a shell's completion script
///
/// For bash, add `source <(lodestate completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        // A binary built with the SDK has a name of its own.
        let program = std::env::args_os().next().unwrap_or_default();
        let name = Path::new(&program)
            .file_stem()
            .and_then(|name| name.to_str())
            .unwrap_or("lodestate");
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::definition(), name, &mut script);
        app.output.document(&String::from_utf8_lossy(&script));
        Ok(Exit::Done)
    }
}
