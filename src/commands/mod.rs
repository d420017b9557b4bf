//! One file for each command. The doc comments on its arguments are its help.

use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand, builder::Styles};

use crate::{
    app::App,
    failure::{Exit, Result},
    flags::{self, Global},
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
    flags::with_vars(Arguments::command())
}

/// Each module has its arguments in a struct, with `async fn run(self, &Arc<App>) -> Result<Exit>`.
macro_rules! commands {
    ($($module:ident::$name:ident,)*) => {
        #[derive(Subcommand)]
        pub(crate) enum Command {
            $($name($module::$name),)*
        }

        impl Command {
            pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
                match self {
                    $(Self::$name(command) => Box::pin(command.run(app)).await,)*
                }
            }
        }
    };
}

mod apply;
mod backup;
mod completions;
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
    init::Init,
    validate::Validate,
    render::Render,
    test::Test,
    plan::Plan,
    apply::Apply,
    destroy::Destroy,
    history::History,
    rollback::Rollback,
    list::List,
    status::Status,
    logs::Logs,
    terminal::Terminal,
    run::Run,
    port_forward::PortForward,
    restart::Restart,
    backup::Backup,
    restore::Restore,
    output::Output,
    graph::Graph,
    components::Components,
    schema::Schema,
    reference::Reference,
    secret::Secret,
    forget::Forget,
    state::State,
    import::Import,
    sandbox::Sandbox,
    ui::Ui,
    completions::Completions,
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
