//! One file for each command. The doc comments on its arguments are its help.

use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand, builder::Styles};

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{self, Global},
    show::help,
    text,
};

/// Infrastructure as code for Kubernetes: describe a typed graph of components, see the
/// plan, apply it
#[derive(Parser)]
#[command(name = "lodestate", version, max_term_width = 110, after_help = AFTER_HELP)]
#[command(styles = Styles::plain().header(text::BOLD).usage(text::BOLD).literal(text::CYAN).error(text::BAD))]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,

    #[command(flatten)]
    pub(crate) global: Global,
}

const AFTER_HELP: &str = "To try it with no cluster: lodestate init && lodestate apply --sandbox";

pub(crate) fn definition() -> clap::Command {
    let command = flags::with_vars(Arguments::command());
    let template = help::template(&command, GROUPS);
    command.help_template(template)
}

/// Each module has its arguments in a struct, with `async fn run(self, &Arc<App>) -> Result<Exit>`.
macro_rules! commands {
    ($($heading:literal: [$($module:ident::$name:ident),* $(,)?],)*) => {
        #[derive(Subcommand)]
        pub(crate) enum Command {
            $($($name($module::$name),)*)*
        }

        /// The headings of the help, each with the number of its commands.
        const GROUPS: &[(&str, usize)] = &[$(($heading, [$(stringify!($name)),*].len())),*];

        impl Command {
            pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
                match self {
                    $($(Self::$name(command) => Box::pin(command.run(app)).await,)*)*
                }
            }
        }
    };
}

mod apply;
mod backup;
pub(crate) mod completions;
mod components;
mod destroy;
mod forget;
mod graph;
mod history;
mod import;
mod init;
mod list;
mod logs;
mod output;
mod plan;
mod port_forward;
mod reference;
mod render;
mod restart;
mod restore;
mod rollback;
mod run;
mod sandbox;
mod schema;
mod secret;
mod state;
mod status;
mod terminal;
mod test;
mod ui;
mod validate;

// In the order of the help.
commands! {
    "Start": [init::Init, import::Import, components::Components, ui::Ui, sandbox::Sandbox],
    "Check, with no cluster": [validate::Validate, render::Render, graph::Graph, test::Test],
    "Deploy": [plan::Plan, apply::Apply, history::History, rollback::Rollback, destroy::Destroy],
    "Look": [status::Status, logs::Logs, output::Output, list::List],
    "Operate": [terminal::Terminal, run::Run, port_forward::PortForward, restart::Restart],
    "Data and state": [backup::Backup, restore::Restore, secret::Secret, state::State, forget::Forget],
    "Editors and shells": [schema::Schema, reference::Reference, completions::Completions],
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
