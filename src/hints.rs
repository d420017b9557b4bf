//! The ways on from a refusal, as flags.

use lodestate_engine::Hint;

pub(crate) fn word(hint: &Hint) -> String {
    match hint {
        Hint::Adopt(instance) => format!("Pass --adopt={instance} to take it over"),
        Hint::AdoptFields(instance) => {
            format!("Agree on a value, or pass --adopt={instance} to overwrite it")
        }
        Hint::AdoptPlace(instance) => format!("To add it before the other goes, pass --adopt={instance}"),
        Hint::AdoptForHook(instance) => format!("Pass --adopt={instance} to let a hook replace it"),
        Hint::Replace(instance) => {
            format!("Pass --replace={instance} to delete it and create it again")
        }
        Hint::ReplaceData { instance, loss } => {
            format!(
                "Pass --replace={instance} and --delete-data={instance} to delete it and create it again: {loss}"
            )
        }
        Hint::ReplaceValues => {
            "With no backup, pass --replace to accept new passwords and keys".to_owned()
        }
        Hint::Accept { instance, what } => format!("Or pass --replace={instance} to accept {what}"),
        Hint::Reset(instance) => format!("--reset={instance} removes them"),
        Hint::Force(Some(instance)) => format!("A rollback with --force={instance} takes that back too"),
        Hint::Force(None) => "To go back to the old value, pass --force".to_owned(),
        Hint::Vars => "Pass --var again, or --reset-vars for the project's own values. A var that the project \
                       lists under `keepVars` needs neither"
            .to_owned(),
        Hint::Environment => {
            "Pass -e NAME or set `defaultEnvironment`. To deploy with none, pass --no-environment".to_owned()
        }
        Hint::ShowSecrets => "`lodestate logs --show-secrets` prints it unmasked".to_owned(),
        Hint::DeleteData => "--delete-data deletes it".to_owned(),
        Hint::LoseData(instance) => format!("Move it elsewhere first, or pass --delete-data={instance} to give it up"),
        Hint::Repin => "If the difference is meant, pass --repin".to_owned(),
    }
}
