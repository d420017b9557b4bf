//! A live object in the cache of a run.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, value::RawValue};

use super::error::{ApiError, Result};

/// An object of this many bytes that is parsed this often is one that many instances look
/// at, as routes do at their Gateway. It grows with their number, so parsing it for each
/// would take quadratic time.
const LARGE: usize = 8 << 10;
const OFTEN: usize = 3;

/// An object as JSON text, which is a tenth the size of a parsed tree.
pub(super) struct Cached {
    text: Box<RawValue>,
    parses: AtomicUsize,
    tree: OnceLock<Arc<Value>>,
}

impl Cached {
    pub(super) fn new(text: Box<RawValue>) -> Self {
        Self {
            text,
            parses: AtomicUsize::new(0),
            tree: OnceLock::new(),
        }
    }

    pub(super) fn of(object: &Value) -> Result<Arc<Self>> {
        serde_json::value::to_raw_value(object)
            .map(Self::new)
            .map(Arc::new)
            .map_err(ApiError::local)
    }

    /// What `parse` makes of the text, which must be the same every time.
    pub(super) fn tree(
        &self,
        parse: impl FnOnce(&RawValue) -> Result<Value>,
    ) -> Result<Arc<Value>> {
        if let Some(tree) = self.tree.get() {
            return Ok(tree.clone());
        }
        let tree = Arc::new(parse(&self.text)?);
        if self.text.get().len() >= LARGE
            && self.parses.fetch_add(1, Ordering::Relaxed) + 1 >= OFTEN
        {
            self.tree.get_or_init(|| tree.clone());
        }
        Ok(tree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_object_in_demand_is_kept_parsed() {
        for (length, expected) in [(10, 10), (LARGE, OFTEN)] {
            let object = Value::from("a".repeat(length));
            let cached = Cached::of(&object).unwrap();
            let mut parses = 0;
            for _ in 0..10 {
                let tree = cached.tree(|text| {
                    parses += 1;
                    Ok(serde_json::from_str(text.get()).unwrap())
                });
                assert!(tree.is_ok_and(|tree| *tree == object));
            }
            assert_eq!(parses, expected);
        }
    }
}
