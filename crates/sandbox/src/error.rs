use std::path::PathBuf;

/// The result of work on a sandbox.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a sandbox failed. `Display` gives the whole message, causes included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Cache(#[from] lodestate_download::Error),

    #[error("cannot make the sandbox's keys: {0}")]
    Keys(String),

    #[error("the sandbox did not start: {what}; the end of {} reads:\n{tail}", log.display())]
    Start {
        what: String,
        log: PathBuf,
        tail: String,
    },
}
