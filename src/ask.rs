//! Questions to the person at the terminal.

use std::io::{self, IsTerminal};

use lodestate_engine::{Code, Error, Result};

use crate::{
    app::App,
    text::{self, Text},
};

/// Whether someone is there to see a question and answer it.
pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Succeeds only on a clear yes. With no terminal it refuses at once, so that a script never hangs.
pub(crate) async fn confirm(app: &App, question: &str) -> Result<()> {
    confirm_or(app, question, "nothing was changed").await
}

/// Like [`confirm`], where a no means `otherwise`.
pub(crate) async fn confirm_or(app: &App, question: &str, otherwise: &str) -> Result<()> {
    if !is_possible() {
        let message = format!("{otherwise}: there is no terminal to confirm on; pass --yes");
        return Err(Error::of(Code::NotApproved, message));
    }
    match line(app, question, "[y/N]").await?.to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::of(
            Code::NotApproved,
            format!("cancelled; {otherwise}"),
        )),
    }
}

pub(crate) async fn line(app: &App, question: &str, choices: &str) -> Result<String> {
    let mut prompt = Text::default();
    prompt
        .add(text::BOLD, question)
        .add(text::PLAIN, format!(" {choices} "));
    app.output.clear_bars();
    app.output.say(prompt);
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next());
    tokio::select! {
        answer = answer => Ok(answer.ok().flatten().and_then(Result::ok).unwrap_or_default().trim().to_owned()),
        () = app.interrupted() => Err(Error::interrupted()),
    }
}
