//! Which host key a server must show. `ssh` checks it before it sends any credential.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use lodestate_model::servers::Server;
use sha2::{Digest, Sha256};

use crate::{code::Code, error::Error, hint::Hint};

#[derive(Clone, PartialEq)]
pub(crate) enum Trust {
    /// The one in the server's own settings.
    Declared(String),
    /// The one in the lock file.
    Pinned(String),
    /// The one in the user's `known_hosts`, or else the first that it shows.
    FirstUse,
    /// Any, since the user has asked for a new pin.
    Any,
}

impl Trust {
    /// The key that `server` declares, or else `otherwise`.
    pub(crate) fn of(server: &Server, otherwise: Self) -> Self {
        let declared = server.ssh.host_key.as_deref().map(without_comment);
        declared.map_or(otherwise, Self::Declared)
    }

    pub(super) fn key(&self) -> Option<&str> {
        match self {
            Self::Declared(key) | Self::Pinned(key) => Some(key),
            Self::FirstUse | Self::Any => None,
        }
    }

    /// The error for a server that has `offered` another key.
    pub(super) fn mismatch(&self, offered: &str) -> Error {
        let source = match self {
            Self::Declared(_) => "`ssh.hostKey`",
            _ => "lodestate.lock",
        };
        let message = format!(
            "its host key has changed, so nothing was sent to it: it shows {}, and {source} has {}. Unless it \
             was reinstalled, another machine answers in its place",
            fingerprint(offered),
            fingerprint(self.key().unwrap_or_default())
        );
        let error = Error::of(Code::PinMismatch, message);
        match self {
            Self::Declared(_) => error,
            _ => error.hint(Hint::Repin),
        }
    }
}

fn without_comment(line: &str) -> String {
    Vec::from_iter(line.split_whitespace().take(2)).join(" ")
}

/// As `ssh-keygen -l` prints it.
pub(crate) fn fingerprint(key: &str) -> String {
    let blob = key.split_whitespace().nth(1).unwrap_or_default();
    let digest = Sha256::digest(STANDARD.decode(blob).unwrap_or_default());
    format!("SHA256:{}", STANDARD_NO_PAD.encode(digest))
}
