//! Tips for those who type what kubectl, Helm or Terraform would take.

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

/// Puts a tip in place of clap's own guesses, if the mistake is a known habit.
pub(super) fn add(mut error: Error, definition: &clap::Command, words: &[OsString]) -> Error {
    let command = words
        .iter()
        .skip(1)
        .find_map(|word| definition.find_subcommand(word));
    let tip = match (
        error.get(ContextKind::InvalidSubcommand),
        error.get(ContextKind::InvalidArg),
        command,
    ) {
        (Some(ContextValue::String(word)), _, None) => for_command(word),
        (_, Some(ContextValue::String(word)), Some(command))
            if error.kind() == ErrorKind::UnknownArgument =>
        {
            for_argument(command.get_name(), word)
        }
        _ => None,
    };
    if let Some(tip) = tip {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![tip.into()]),
        );
    }
    error
}

fn for_command(word: &str) -> Option<&'static str> {
    Some(match word {
        "diff" | "preview" => "`lodestate plan` shows what would change",
        "deploy" | "install" | "upgrade" => "`lodestate apply` deploys the project",
        "delete" | "uninstall" | "down" | "remove" => {
            "`lodestate destroy` removes what was applied"
        }
        "template" => "`lodestate render` prints the objects",
        "lint" | "check" => "`lodestate validate` checks the project",
        "get" | "list" | "describe" => "`lodestate status` shows what is applied",
        "rollback" => "to go back, apply the earlier revision of the project",
        _ => return None,
    })
}

fn for_argument(command: &str, word: &str) -> Option<&'static str> {
    Some(match (command, word) {
        (_, "-n" | "--namespace") => "the namespace is set in the project file, as `namespace`",
        (_, "--set") => "`--var NAME=VALUE` overrides one of the project's `vars`",
        ("apply", "--dry-run") => "`lodestate plan` shows what would change",
        ("apply" | "destroy", "--auto-approve") => "`--yes` skips the question",
        _ if word.starts_with('-') => return None,
        ("plan" | "apply" | "destroy", _) => {
            "name an instance with `--target INSTANCE`, and a project with `-f FILE_OR_DIR`"
        }
        ("terminal", _) => "a command goes after `--`, as in `lodestate terminal web -- ls`",
        _ => return None,
    })
}
