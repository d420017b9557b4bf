//! The ways on from a refusal, as the plan panel offers them.

use lodestate_engine::Hint;

const ADOPT: &str = "“Take over objects that are someone else's”";
const REPLACE: &str = "“Replace objects whose immutable fields change”";
const DELETE_DATA: &str = "“Delete objects that hold data”";

pub(crate) fn word(hint: &Hint) -> String {
    match hint {
        Hint::Adopt(_) | Hint::AdoptForHook(_) => format!("Tick {ADOPT} to take it over"),
        Hint::AdoptFields(_) => format!("Agree on a value, or tick {ADOPT} to overwrite it"),
        Hint::AdoptPlace(_) => format!("To add it before the other goes, tick {ADOPT}"),
        Hint::Replace(_) => format!("Tick {REPLACE} to delete it and create it again"),
        Hint::ReplaceData { loss, .. } => {
            format!("Tick {REPLACE} and {DELETE_DATA} to delete it and create it again: {loss}")
        }
        Hint::ReplaceValues => {
            format!("With no backup, tick {REPLACE} to accept new passwords and keys")
        }
        Hint::Accept { what, .. } => format!("Or tick {REPLACE} to accept {what}"),
        Hint::Reset(instance) => format!("In a terminal, `lodestate apply --reset={instance}` removes them"),
        Hint::Force(_) => "In a terminal, a rollback with --force takes that back too".to_owned(),
        Hint::Vars => "Start the designer with that --var, or list the var under `keepVars`".to_owned(),
        Hint::Environment => "Start the designer with -e NAME, or set `defaultEnvironment`".to_owned(),
        Hint::ShowSecrets => {
            "In a terminal, `lodestate logs --show-secrets` and `lodestate terminal` show it unmasked".to_owned()
        }
        Hint::DeleteData => format!("{DELETE_DATA} deletes it"),
        Hint::LoseData(_) => format!("Move it elsewhere first, or tick {DELETE_DATA} to give it up"),
        Hint::Repin => {
            "If the difference is meant, run `lodestate apply --repin` in a terminal".to_owned()
        }
    }
}
