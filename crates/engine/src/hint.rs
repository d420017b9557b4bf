//! Ways on that depend on the front end: a flag on the command line is a checkbox in the designer.

/// A way on from a refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Let this instance take over someone else's object.
    Adopt(String),
    /// Let this instance's patch overwrite another project's.
    AdoptFields(String),
    /// Let this instance's route stand beside another for the same host and path.
    AdoptPlace(String),
    /// Let this instance's hook take the place of someone else's object.
    AdoptForHook(String),
    /// Let this instance delete the object and create it again.
    Replace(String),
    /// The same, where that loses data.
    ReplaceData {
        /// The instance.
        instance: String,
        /// What is lost.
        loss: String,
    },
    /// Accept new passwords and keys in place of those that were lost.
    ReplaceValues,
    /// Let this instance go on with what it would get in place of what it has.
    Accept {
        /// The instance.
        instance: String,
        /// What it would get, such as "an empty volume".
        what: &'static str,
    },
    /// Let this instance remove the fields that were added by hand.
    Reset(String),
    /// Let a rollback take back what it leaves of this instance, or else of all.
    Force(Option<String>),
    /// Give the omitted vars again, or let them go.
    Vars,
    /// Choose an environment.
    Environment,
    /// Read logs unmasked.
    ShowSecrets,
    /// Let what is kept be deleted. It continues a note, and is no sentence of its own.
    DeleteData,
    /// Let this instance delete data that is in its way.
    LoseData(String),
    /// Accept what differs from the lock file.
    Repin,
}

/// How a front end words each hint.
pub type Hints = fn(&Hint) -> String;

/// `text` with `flags` added to each command that it suggests, so that those act on the
/// same project, environment and cluster.
pub fn with_flags(text: &str, flags: &str) -> String {
    const START: &str = "`lodestate ";
    let mut parts = text.split(START);
    let mut whole = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        whole += START;
        match part.split_once('`') {
            Some((command, rest)) if !command.ends_with(flags) => {
                whole += &format!("{command} {flags}`{rest}");
            }
            _ => whole += part,
        }
    }
    whole
}
