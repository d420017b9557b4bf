//! Data that is no Kubernetes object, such as a database inside a server. A Secret stands for
//! it, so that it is kept, reported and deleted as a volume is.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::names;

/// The annotation of that Secret, which says what the data is: `the database orders`.
pub const ANNOTATION: &str = "lodestate.dev/data";
/// The key under which it has its [`Deletion`].
pub const DELETION: &str = "deletion";
/// The container of that Job. What it prints is passed on.
pub const CONTAINER: &str = "database";
/// The annotation of a server that sets its password whenever it starts.
pub const SETS_PASSWORD: &str = "lodestate.dev/sets-password";
/// The name of the stored value that `secret rotate` renews for an instance.
pub const PASSWORD: &str = "password";

/// An annotation of a server's StatefulSet, and a label of each Job that has made a database on it.
pub const SERVER: &str = "lodestate.dev/database-server";

/// The value of [`SERVER`] for the server at `host`.
pub fn server_tag(host: &str) -> String {
    format!("{:.16}", names::digest(&host.into()))
}

/// How the data is deleted. By then its instance has left the project.
#[derive(Serialize, Deserialize)]
pub struct Deletion {
    /// The spec of a Job beside the Secret.
    pub job: Value,
    /// The PersistentVolumeClaim that the data is on, if that is beside it too.
    pub claim: Option<String>,
    /// The same for all whose Jobs log in alike, so that one can use another's newer password.
    pub login: Option<String>,
}
