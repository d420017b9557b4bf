//! The contract for places other than Kubernetes where objects live, such as DNS servers.

use futures::future::BoxFuture;
use lodestate_model::{Key, Target};
use serde_json::Value;

use crate::error::{Error, Result};

/// An object as its provider has it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stored {
    /// Its content, in the very form that units declare it, so that equal means unchanged.
    pub spec: Value,
    /// The projects that have marked it as theirs; none for someone else's.
    pub owners: Vec<String>,
}

impl Stored {
    /// An object with this content and these owners.
    pub fn new(spec: Value, owners: Vec<String>) -> Self {
        Self { spec, owners }
    }
}

/// Reads and writes one sort of object. The engine does the planning, ownership, state and pruning.
///
/// A provider finds its settings in [`Target::credentials`], and retries transient failures itself.
pub trait Provider: Send + Sync {
    /// The object, or `None` only if the provider says for certain that there is none.
    fn read<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Stored>>>;

    /// Turns the object from `before`, as just read, into `after`; `None` means absent.
    ///
    /// If this is interrupted, whatever it leaves behind must be read as having its owners.
    fn write<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
        before: Option<&'a Stored>,
        after: Option<&'a Stored>,
    ) -> BoxFuture<'a, Result<()>>;

    /// Deletes the `old` objects, as just read, and creates `key`, which cannot exist beside
    /// them. A provider that can do that in one transaction should.
    fn replace<'a>(
        &'a self,
        target: &'a Target,
        old: &'a [(Key, Stored)],
        key: &'a Key,
        new: &'a Stored,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for (key, before) in old {
                self.write(target, key, Some(before), None).await?;
            }
            self.write(target, key, None, Some(new)).await
        })
    }

    /// Answers a unit's question whose topic is this provider's name. When `offline`, it
    /// must not use the network.
    fn answer<'a>(&'a self, _question: &'a Value, _offline: bool) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async { Err(Error::new("this provider answers no questions")) })
    }
}
