use lodestate_designer::{Designer, Settings};
use serde_json::json;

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
        let url = designer.url();
        app.output
            .result(json!({"url": url}), || Text::of(text::PLAIN, &url));
        app.output.say(Text::labelled(
            text::CYAN.bold(),
            "note",
            "the designer runs until Ctrl-C",
        ));
        if !self.no_open
            && let Err(error) = open::that_detached(&url)
        {
            app.output.warn(&format!(
                "cannot open a browser ({error}); open the address yourself"
            ));
        }
        designer
            .serve(app.interrupted())
            .await
            .map_err(Failure::new)?;
        Ok(Exit::Done)
    }
}
