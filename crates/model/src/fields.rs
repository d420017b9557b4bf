//! Field types whose schemas tell the project loader how to read them.

use std::{borrow::Cow, fmt, marker::PhantomData, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Part of a native Kubernetes structure: checked against the schema of `T`, kept as JSON.
///
/// It is merged over generated fields, so nothing in it is required. The loader treats
/// every schema named `io.k8s.*` that way, and refuses fields that the schema does not
/// have.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Native<T> {
    /// The fields as the user wrote them.
    pub value: Value,
    #[serde(skip)]
    schema: PhantomData<fn() -> T>,
}

impl<T> From<Value> for Native<T> {
    fn from(value: Value) -> Self {
        Self {
            value,
            schema: PhantomData,
        }
    }
}

impl<T> Clone for Native<T> {
    fn clone(&self) -> Self {
        self.value.clone().into()
    }
}

impl<T> Default for Native<T> {
    fn default() -> Self {
        serde_json::json!({}).into()
    }
}

impl<T> fmt::Debug for Native<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

impl<T: JsonSchema> JsonSchema for Native<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Native_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A path, glob or URL. The loader makes a relative path absolute, from the file that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FilePath(pub String);

impl JsonSchema for FilePath {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "FilePath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "path"})
    }
}

/// Text that is a credential, however it was written. Pass it to [`crate::Context::conceal`].
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretText(Arc<str>);

impl SecretText {
    /// Wraps a credential.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(text.as_ref().into())
    }

    /// The credential itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SecretText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(crate::MASK)
    }
}

impl JsonSchema for SecretText {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "SecretText".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "password"})
    }
}
