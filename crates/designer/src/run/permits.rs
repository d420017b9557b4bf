//! What a user may allow a plan to do. The page has a checkbox where the command line has a flag.

use lodestate_engine::{Hint, Options, Permit};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

// The page offers each checkbox whose label a message quotes.
const ADOPT: &str = "“Take over objects that are someone else's”";
const REPLACE: &str = "“Replace objects whose immutable fields change”";
const DELETE_DATA: &str = "“Delete objects that hold data”";
const RESET: &str = "“Remove fields that were added by hand”";
const FORCE: &str = "“Take back Jobs, credentials and versions too”";
const RESET_VARS: &str = "“Forget the vars of earlier applies”";
const REPIN: &str = "“Accept what differs from the lock file”";

#[derive(Clone, Copy, Default, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Permits {
    adopt: bool,
    replace: bool,
    delete_data: bool,
    reset: bool,
    force: bool,
    reset_vars: bool,
    pub(super) repin: bool,
}

impl Permits {
    pub(super) fn set(self, options: &mut Options) {
        let permit = |is_given| match is_given {
            true => Permit::Everybody,
            false => Permit::Nobody,
        };
        options.adopt = permit(self.adopt);
        options.replace = permit(self.replace);
        options.delete_data = permit(self.delete_data);
        options.reset = permit(self.reset);
        options.force = permit(self.force);
        options.reset_vars = self.reset_vars;
        options.repin = self.repin;
    }
}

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
        Hint::Reset(_) => format!("{RESET} removes them"),
        Hint::Force(_) => format!("{FORCE} takes that back"),
        Hint::Vars => format!("List the var under `keepVars`, or tick {RESET_VARS}"),
        Hint::Environment => "Choose an environment in the toolbar".to_owned(),
        Hint::ShowSecrets => {
            "`lodestate logs` and `lodestate terminal` can show it unmasked".to_owned()
        }
        Hint::DeleteData => format!("{DELETE_DATA} deletes it"),
        Hint::LoseData(_) => {
            format!("Move it elsewhere first, or tick {DELETE_DATA} to give it up")
        }
        Hint::Repin => format!("If the difference is meant, tick {REPIN}"),
    }
}
