//! A container's variables.

use k8s_openapi::api::core::v1 as core;
use lodestate_model::{Error, Native, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::pod::Pod;
use crate::{
    ConfigMap, Fields, Reference, Secret,
    native::{lean, natives_last},
};

/// A variable's value: text, or where to take it from.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Variable {
    /// The value itself.
    Text(String),
    /// Where it comes from.
    Source(Box<VariableSource>),
}

/// Where a variable comes from: `{secret, key}`, `{configMap, key}`, or a native source.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = natives_last)]
#[non_exhaustive]
pub struct VariableSource {
    /// The fields of a native source, such as `fieldRef`.
    #[serde(flatten)]
    pub native: Fields<core::EnvVarSource>,
    /// A Secret. Given as an entity, a change to its content rolls the pods.
    pub secret: Option<Reference<Secret>>,
    /// A ConfigMap. Given as an entity, a change to its content rolls the pods.
    pub config_map: Option<Reference<ConfigMap>>,
    /// The key in the Secret or ConfigMap.
    pub key: Option<String>,
    /// Whether the pod starts even if that key is missing.
    pub optional: Option<bool>,
    /// A native source.
    pub value_from: Option<Native<core::EnvVarSource>>,
}

impl<'de> Deserialize<'de> for Variable {
    /// A reference keeps its type, so a port arrives here as a number.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self::Text(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self::Text(scalar.to_string())),
            source => Box::deserialize(source)
                .map(Self::Source)
                .map_err(de::Error::custom),
        }
    }
}

impl From<&str> for Variable {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl Variable {
    /// The value of `key` in a Secret.
    pub fn secret(secret: &Secret, key: &str) -> Self {
        let secret = Some(Reference::Entity(secret.clone()));
        let key = Some(key.to_owned());
        Self::Source(Box::new(VariableSource {
            secret,
            key,
            ..VariableSource::default()
        }))
    }

    pub(super) fn native(&self, pod: &mut Pod<'_>, name: &str) -> Result<Value> {
        let source = match self {
            Self::Text(text) => return Ok(json!({"name": name, "value": text})),
            Self::Source(source) => source,
        };
        let key_of = |object: &str, key| {
            lean(json!({"name": object, "key": key, "optional": source.optional}))
        };
        let VariableSource {
            secret,
            config_map,
            key,
            value_from,
            native,
            ..
        } = &**source;
        let from = match (secret, config_map, key, value_from, native.values.len()) {
            (Some(secret), None, Some(key), None, 0) => {
                json!({"secretKeyRef": key_of(pod.refer(secret)?, key)})
            }
            (None, Some(map), Some(key), None, 0) => {
                json!({"configMapKeyRef": key_of(pod.refer(map)?, key)})
            }
            (None, None, None, Some(from), 0) => from.value.clone(),
            (None, None, None, None, 1) => native.to_value(),
            _ => {
                return Err(Error::new(format!(
                    "`{name}` must be text, `{{secret, key}}`, `{{configMap, key}}` or `{{valueFrom}}`"
                )));
            }
        };
        Ok(json!({"name": name, "valueFrom": from}))
    }
}

/// A Secret or ConfigMap whose keys all become variables: its entity, or a native source.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum EnvironmentSource {
    /// A Secret.
    Secret(Secret),
    /// A ConfigMap.
    ConfigMap(ConfigMap),
    /// A native source.
    Native(Native<core::EnvFromSource>),
}

impl EnvironmentSource {
    pub(super) fn native(&self, pod: &mut Pod<'_>) -> Result<Value> {
        Ok(match self {
            Self::Secret(secret) => json!({"secretRef": {"name": pod.uses(secret)?}}),
            Self::ConfigMap(map) => json!({"configMapRef": {"name": pod.uses(map)?}}),
            Self::Native(source) => source.value.clone(),
        })
    }
}
