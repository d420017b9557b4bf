use std::io::{self, Write};

use lodestate_designer::{Designer, Settings};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    text::{self, Text},
};

/// See, edit and deploy the project in a browser
///
/// Serves the designer on loopback until Ctrl-C. The address holds a token that is new
/// for each run: whoever has it can edit the project and use its clusters.
#[derive(clap::Args)]
pub(crate) struct Ui {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,

    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
}

impl Ui {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let load = app.load_options()?;
        let mut settings = Settings::new(load.current_dir.join(app.file()?), app.registry.clone());
        settings.load = load;
        settings.engine = app.options();
        let designer = Designer::bind(settings, self.port)
            .await
            .map_err(Failure::new)?;
        let interrupted = app.interrupted();
        let url = designer.url();
        app.output
            .result(json!({"url": url}), || Text::of(text::PLAIN, &url));
        app.output.say(Text::labelled(
            text::CYAN.bold(),
            "note",
            "the designer runs until Ctrl-C",
        ));
        let opened = (!self.no_open).then(|| open_browser(&url));
        if let Some(Err(error)) = &opened {
            app.output.warn(&format!(
                "cannot open a browser ({error}); open the address yourself"
            ));
        }
        designer.serve(interrupted).await.map_err(Failure::new)?;
        Ok(Exit::Done)
    }
}

/// Every user of the machine can read a process's arguments. So the browser gets the name
/// of a private file, which leads on to `url` for as long as the result lives.
fn open_browser(url: &str) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("lodestate-designer-").suffix(".html");
    // A browser that is packaged as a snap has a temporary folder of its own.
    let in_home = std::env::home_dir().and_then(|home| builder.tempfile_in(home).ok());
    let mut page = in_home.map_or_else(|| builder.tempfile(), Ok)?;
    write!(
        page,
        "<!doctype html><meta http-equiv=refresh content='0; url={url}'><a href='{url}'>Lodestate</a>"
    )?;
    open::that_detached(page.path())?;
    Ok(page)
}
