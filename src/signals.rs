//! Ctrl-C, SIGTERM and a closed terminal: the first asks the run to stop, the second ends
//! the process.

use std::{io, sync::Arc, time::Duration};

use crate::{
    app::App,
    failure::{Failure, Result},
    text::{self, Text},
};

const ANNOUNCE_AFTER: Duration = Duration::from_millis(500);

pub(crate) fn listen(app: Arc<App>) -> Result<()> {
    let mut signals = Signals::new()
        .map_err(|error| Failure::new(format!("cannot listen for signals: {error}")))?;
    tokio::spawn(async move {
        signals.next().await;
        if app.interrupt() {
            // Most commands are gone by now, and need no announcement.
            if tokio::time::timeout(ANNOUNCE_AFTER, signals.next())
                .await
                .is_err()
            {
                let words = "stopping cleanly; a second Ctrl-C exits at once";
                app.output
                    .say(Text::labelled(text::CYAN.bold(), "note", words));
                signals.next().await;
            }
        }
        let exit = Failure::from(lodestate_engine::Error::interrupted()).report(&app.output);
        std::process::exit(exit.code().into());
    });
    Ok(())
}

struct Signals(Vec<tokio::signal::unix::Signal>);

impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Listening for a hang-up would undo `nohup`, under which stderr is never a terminal.
        let hangup = io::IsTerminal::is_terminal(&io::stderr()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()]
            .into_iter()
            .chain(hangup);
        kinds.map(signal).collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
