//! An instance's outputs as state keeps them: in the open, and so without their secrets.

use std::{collections::BTreeMap, sync::Arc};

use lodestate_model::MASK;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{error::Result, provenance::Provenance};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outputs {
    /// JSON text, since most runs only compare it. It has null at each of the `secret_paths`.
    values: Arc<RawValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    secret_paths: Vec<String>,
    /// For display alone: by path, what was only partly secret, such as `db://app:(secret)@host`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    redacted: BTreeMap<String, Value>,
}

impl Outputs {
    pub(crate) fn new(mut outputs: Value, provenance: Provenance<'_>) -> Result<Self> {
        let mut secret_paths = Vec::new();
        let mut redacted = BTreeMap::new();
        provenance.each_part(&mut outputs, &mut |pointer, part, secrets| {
            for (inner, mut omitted) in secrets.omit(part) {
                let path = format!("{pointer}{inner}");
                secrets.json(&mut omitted);
                if omitted != MASK {
                    redacted.insert(path.clone(), omitted);
                }
                secret_paths.push(path);
            }
        });
        Ok(Self {
            values: serde_json::value::to_raw_value(&outputs)?.into(),
            secret_paths,
            redacted,
        })
    }

    /// The outputs with the mask in place of each secret.
    pub(crate) fn masked(&self) -> Result<Value> {
        let mut outputs: Value = serde_json::from_str(self.values.get())?;
        for path in &self.secret_paths {
            if let Some(secret) = outputs.pointer_mut(path) {
                *secret = self
                    .redacted
                    .get(path)
                    .cloned()
                    .unwrap_or_else(|| MASK.into());
            }
        }
        Ok(outputs)
    }
}

impl PartialEq for Outputs {
    fn eq(&self, other: &Self) -> bool {
        self.values.get() == other.values.get()
            && self.secret_paths == other.secret_paths
            && self.redacted == other.redacted
    }
}
