use std::time::Duration;

use anstyle::Style;
use futures::StreamExt;
use lodestate_engine::{Code, LogLine, LogOptions};
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    flags,
    text::{self, Text},
};

const COLORS: [Style; 4] = [text::CYAN, text::MAGENTA, text::GREEN, text::YELLOW];

/// Print the logs of instances' pods
///
/// Lines are prefixed when there are several pods or containers, and secrets are masked.
/// Where they cannot be, it stops. With --json, each line is an object on a line of its
/// own.
#[derive(clap::Args)]
pub(crate) struct Logs {
    /// The instances [default: all]; a composite stands for all its children
    #[arg(value_name = "INSTANCE")]
    instances: Vec<String>,

    /// Keep printing, through restarts and rollouts
    #[arg(short = 'F', long, conflicts_with = "previous")]
    follow: bool,

    /// Print what containers said before their last restart
    #[arg(short, long)]
    previous: bool,

    /// Only containers of this name
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,

    /// Only the last lines of each container
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,

    /// Only lines younger than this, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    since: Option<Duration>,

    /// Print each line's time
    #[arg(long)]
    timestamps: bool,

    /// Print secrets instead of masking them
    #[arg(long)]
    show_secrets: bool,
}

impl Logs {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        let mut wanted = LogOptions::default();
        options.show_secrets = self.show_secrets;
        (wanted.follow, wanted.previous, wanted.tail, wanted.since) =
            (self.follow, self.previous, self.tail, self.since);
        wanted.container.clone_from(&self.container);
        let lines = app.session(options)?.logs(&self.instances, wanted).await?;
        let mut lines = std::pin::pin!(lines.take_until(app.interrupted()));
        let mut exit = Exit::Done;
        while !app.output.is_closed()
            && let Some(line) = lines.next().await
        {
            match line {
                Ok(line) if app.output.is_json() => app.output.json_line(json!(line)),
                Ok(line) => app.output.print(self.show(&line)),
                Err(error) if error.code() == Code::CannotMask => return Err(error.into()),
                Err(error) => {
                    app.output.warn(&error.to_string());
                    exit = if self.follow {
                        Exit::Done
                    } else {
                        Exit::Failed
                    };
                }
            }
        }
        Ok(exit)
    }

    fn show(&self, line: &LogLine) -> Text {
        let mut text = Text::default();
        if let Some(prefix) = &line.prefix {
            let color = prefix.bytes().map(usize::from).sum::<usize>() % COLORS.len();
            text.add(COLORS[color], format!("[{prefix}] "));
        }
        if let Some(time) = line.time.filter(|_| self.timestamps) {
            text.add(text::DIM, format!("{time:.3} "));
        }
        // Many programs colour their logs, which is noise once it is escaped.
        text.line(text::PLAIN, anstream::adapter::strip_str(&line.text));
        text
    }
}
