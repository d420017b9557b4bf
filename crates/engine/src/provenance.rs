//! Which parts of a value were made from a secret, and which only look as if.

use lodestate_model::{SecretScope, json};
use serde_json::Value;

/// The secrets that may stand in one value.
#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub(crate) secrets: &'a SecretScope,
    /// The same value as it comes out with decoys in place of some secrets, and the
    /// secrets that had none. A part that is the same there can hold only the latter.
    pub(crate) contrast: Option<(&'a Value, &'a SecretScope)>,
}

impl Provenance<'_> {
    /// Visits the parts of `value`, each with its JSON pointer and the secrets that it may hold.
    pub(crate) fn each_part(
        self,
        value: &mut Value,
        visit: &mut dyn FnMut(&str, &mut Value, &SecretScope),
    ) {
        self.descend(&mut String::new(), value, visit);
    }

    /// Masks the secrets in `value`.
    pub(crate) fn mask(self, value: &mut Value) {
        self.each_part(value, &mut |_, part, secrets| secrets.json(part));
    }

    fn descend(
        self,
        pointer: &mut String,
        value: &mut Value,
        visit: &mut dyn FnMut(&str, &mut Value, &SecretScope),
    ) {
        let Some((other, certain)) = self
            .contrast
            .and_then(|(whole, certain)| Some((whole.pointer(pointer)?, certain)))
        else {
            return visit(pointer, value, self.secrets);
        };
        let is_alike = match (&*value, other) {
            _ if value == other => return visit(pointer, value, certain),
            (Value::Object(one), Value::Object(other)) => one.keys().eq(other.keys()),
            (Value::Array(one), Value::Array(other)) => one.len() == other.len(),
            _ => false,
        };
        if !is_alike {
            return visit(pointer, value, self.secrets);
        }
        json::for_each_child(pointer, value, |pointer, child| {
            self.descend(pointer, child, visit);
        });
    }
}
