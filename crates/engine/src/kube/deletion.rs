//! What a DELETE insists on, and how it is sent.

use kube::api::PropagationPolicy;
use serde_json::{Value, json};

use super::call::Write;

/// By default it passes the fence, and leaves the object's dependents to the garbage collector.
pub(crate) struct Deletion<'a> {
    uid: Option<&'a str>,
    resource_version: Option<&'a str>,
    propagation: PropagationPolicy,
    pub(super) write: Write,
}

impl<'a> Deletion<'a> {
    /// Of whichever object has the name.
    pub(crate) fn by_name() -> Self {
        Self::of(&Value::Null)
    }

    /// Of `object`, and of no other that has taken its name.
    pub(crate) fn of(object: &'a Value) -> Self {
        Self {
            uid: object["metadata"]["uid"].as_str(),
            resource_version: None,
            propagation: PropagationPolicy::Background,
            write: Write::Real,
        }
    }

    /// Of `object` as it is. If it has changed, the server answers with a conflict.
    pub(crate) fn of_unchanged(object: &'a Value) -> Self {
        Self {
            resource_version: object["metadata"]["resourceVersion"].as_str(),
            ..Self::of(object)
        }
    }

    /// [`Self::of_unchanged`] if it has to be `exact`, and else [`Self::of`].
    pub(crate) fn of_version(object: &'a Value, exact: bool) -> Self {
        match exact {
            true => Self::of_unchanged(object),
            false => Self::of(object),
        }
    }

    pub(crate) fn with_propagation(self, propagation: PropagationPolicy) -> Self {
        Self {
            propagation,
            ..self
        }
    }

    /// See [`Write::Unfenced`].
    pub(crate) fn unfenced(self) -> Self {
        Self {
            write: Write::Unfenced,
            ..self
        }
    }

    /// Its DeleteOptions.
    pub(super) fn options(&self) -> Value {
        json!({
            "preconditions": {"uid": self.uid, "resourceVersion": self.resource_version},
            "propagationPolicy": self.propagation,
        })
    }
}
