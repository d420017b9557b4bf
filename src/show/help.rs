//! The first page of the help. clap lists all commands under one heading.

use clap::Command;

use crate::text::{self, BOLD, CYAN};

const WIDTH: usize = 100;

/// A help template that has the commands of `root` in `groups`: headings, each with the number of
/// its commands.
pub(crate) fn template(root: &Command, groups: &[(&str, usize)]) -> String {
    let width = text::widest(root.get_subcommands().map(Command::get_name));
    let margin = width + 4;
    let mut commands = root.get_subcommands();
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (heading, count) in groups {
        template += &format!("\n{BOLD}{heading}:{BOLD:#}\n");
        for command in commands.by_ref().take(*count) {
            let mut about = command.get_about().unwrap_or_default().to_string();
            about.extend(
                command
                    .get_visible_aliases()
                    .map(|it| format!(" [alias: {it}]")),
            );
            let about = text::wrap(&about, margin, margin, WIDTH);
            template += &format!("  {CYAN}{:width$}{CYAN:#}  {about}\n", command.get_name());
        }
    }
    template + &format!("\n{BOLD}Options of every command:{BOLD:#}\n{{options}}{{after-help}}")
}
