use std::time::Duration;

use lodestate_engine::RunOptions;

use crate::{
    app::App,
    attach,
    failure::{Exit, Result},
    flags,
};

/// Run a command in a new pod with a workload's image, variables and mounts
///
/// The pod takes no traffic, and is deleted afterwards. The command gets this program's input,
/// its exit code is passed on, and its output is not masked.
#[derive(clap::Args)]
pub(crate) struct Run {
    /// A workload, a chart or a composite
    instance: String,

    /// The workload, if it has several
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,

    /// The container [default: the first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,

    /// How long the pod may take to start, such as 90s or 10m [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    timeout: Option<Duration>,

    /// The program and its arguments, in place of the image's entry point
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

impl Run {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.timeout = self.timeout;
        let session = app.session(options)?;
        let tty = attach::has_terminal();
        let mut wanted = RunOptions::default();
        wanted.workload = self.workload;
        wanted.exec.container = self.container;
        wanted.exec.command = self.command;
        wanted.exec.tty = tty;
        let attending = async |exec| {
            app.output.clear_bars();
            attach::attach(app, exec, tty).await
        };
        let code = session.run_once(&self.instance, wanted, attending).await;
        app.output.clear_bars();
        Ok(Exit::Passed(u8::try_from(code??).unwrap_or(u8::MAX)))
    }
}
