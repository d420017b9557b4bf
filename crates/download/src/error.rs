use std::io;
use std::path::{Path, PathBuf};

/// The result of a download, or of work on the cache.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why that failed. `Display` gives the whole message, causes included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    File {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },

    #[error(
        "cannot find this user's cache folder; set LODESTATE_CACHE to a folder that you can write to"
    )]
    NoCache,

    #[error("cannot set up HTTPS: {0}")]
    Client(String),

    #[error(
        "cannot download {url}: {cause}; without a network, set LODESTATE_MIRROR to a folder with a copy"
    )]
    Download { url: String, cause: String },

    #[error(
        "cannot download {url}: the server answered {status}; check the address and the version"
    )]
    Status {
        url: String,
        status: reqwest::StatusCode,
    },

    #[error("cannot download from this address: {0}")]
    Url(String),

    #[error("{0:?} is not a SHA-256 digest; expected 64 hexadecimal digits")]
    MalformedDigest(String),

    #[error(
        "{origin} has SHA-256 digest {found}, but {expected} is pinned, so it was not used; \
         find out why the file changed before you change the pin"
    )]
    Digest {
        origin: String,
        expected: String,
        found: String,
    },

    #[error(
        "the sandbox has pinned packages for Linux on x86-64 only, and this is {} on {}; \
         use a cluster of your own, such as one made by kind, with --context",
        std::env::consts::OS,
        std::env::consts::ARCH
    )]
    Platform,

    #[error(
        "no {0} is on PATH, and no package of it is pinned for {os} on {arch}; install it",
        os = std::env::consts::OS,
        arch = std::env::consts::ARCH
    )]
    NoProgram(&'static str),
}

/// For `map_err`: names the file that an I/O error is about.
pub fn on(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |cause| Error::File {
        action,
        path,
        cause,
    }
}

/// An error with its causes; the outermost alone says only that a request failed.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", with_causes(cause)),
        None => error.to_string(),
    }
}

/// For `map_err`, when an HTTP client cannot be built.
pub fn no_client(error: reqwest::Error) -> Error {
    Error::Client(with_causes(&error))
}
