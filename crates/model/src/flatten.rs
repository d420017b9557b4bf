//! Deserializes args, and says which one could not be read.
//!
//! `serde_path_to_error` follows a deserializer to the value that fails. For
//! `#[serde(flatten)]`, serde copies the fields into a buffer and reads them later with a
//! deserializer of its own, so the path ends at the struct that has the attribute.
//! [`flattened`] follows that second deserializer too. With
//! `route: {fqdn: "not a name"}`, where `route` is a field of a flattened struct, the
//! outer path is empty and the inner one is `route.fqdn`.

use std::cell::Cell;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{Error, Result};

thread_local! {
    /// The last failure inside a flattened struct, with its path from there. A
    /// deserializer's error type holds only a message, so the path travels beside it.
    static INNER_FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

/// Reads a flattened struct of args so that an error points at the line of the field that
/// has it, and not at the struct around it.
///
/// Write `#[serde(flatten, deserialize_with = "flattened")]`.
pub fn flattened<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    INNER_FAILURE.set(None);
    serde_path_to_error::deserialize(deserializer).map_err(|error| {
        INNER_FAILURE.set(Some(locate(error.path(), error.inner().to_string())));
        error.into_inner()
    })
}

/// Reads a unit's args. An error has the path of the argument that it is about.
pub(crate) fn read_args<'de, T: Deserialize<'de>>(args: &'de Value) -> Result<T> {
    INNER_FAILURE.set(None);
    serde_path_to_error::deserialize(args)
        .map_err(|error| locate(error.path(), error.inner().to_string()))
}

/// The error at `path`, followed by the path inside the flattened struct that it came from.
fn locate(path: &serde_path_to_error::Path, message: String) -> Error {
    // An untagged enum drops the errors of the variants that it tries, so the last may be
    // another one.
    let inner = INNER_FAILURE
        .take()
        .filter(|inner| inner.to_string() == message);
    let error = inner.unwrap_or_else(|| Error::new(&message));
    path.iter()
        .rev()
        .fold(error, |error, segment| match segment {
            Segment::Map { key } | Segment::Enum { variant: key } => error.at(key),
            Segment::Seq { index } => error.at(&index.to_string()),
            Segment::Unknown => Error::new(&message),
        })
}

#[cfg(test)]
mod tests {
    #![expect(dead_code, reason = "only the errors of these types are used")]

    use std::net::IpAddr;

    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Args {
        note: Option<String>,
        either: Option<Either>,
        count: Option<u8>,
        #[serde(flatten, deserialize_with = "flattened")]
        peers: Peers,
    }

    #[derive(Debug, Deserialize)]
    struct Peers {
        #[serde(default)]
        peers: Vec<Peer>,
    }

    #[derive(Debug, Deserialize)]
    struct Peer {
        #[serde(flatten, deserialize_with = "flattened")]
        address: Address,
    }

    #[derive(Debug, Deserialize)]
    struct Address {
        ip: IpAddr,
    }

    #[derive(Debug, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Peer(Peer),
        Other(Value),
    }

    fn place(args: Value) -> String {
        read_args::<Args>(&args).unwrap_err().path().join(".")
    }

    #[test]
    fn the_path_leads_through_every_flattened_struct() {
        assert_eq!(
            place(json!({"note": "bad", "peers": [{"ip": "::1"}, {"ip": "bad"}]})),
            "peers.1.ip"
        );
        assert_eq!(place(json!({"peers": [{}]})), "peers.0");
    }

    #[test]
    fn a_failure_that_an_untagged_enum_dropped_leaves_no_trace() {
        assert_eq!(
            place(json!({"either": {"ip": "bad"}, "count": 300})),
            "count"
        );
    }
}
