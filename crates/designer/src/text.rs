//! The model's YAML editor, with its refusals as the designer's errors.

use lodestate_model::yaml::{self, EditError};
pub(crate) use lodestate_model::yaml::{Node, Step, inline};
use serde_json::Value;

use crate::{Error, Result};

/// A [`yaml::Document`] that is the only one in its file, since credentials in others would not be concealed.
#[derive(Clone)]
pub(crate) struct Document(yaml::Document);

impl Document {
    pub(crate) fn parse(text: impl Into<String>) -> Result<Self> {
        Ok(Self(yaml::Document::parse(text)?))
    }

    pub(crate) fn root(&self) -> &Node {
        self.0.root()
    }

    pub(crate) fn value(&self) -> Value {
        self.0.value()
    }

    pub(crate) fn set(&self, path: &[Step], value: Value) -> Result<Self> {
        Ok(Self(self.0.set(path, value)?))
    }

    pub(crate) fn remove(&self, path: &[Step]) -> Result<Self> {
        Ok(Self(self.0.remove(path)?))
    }

    pub(crate) fn rename(&self, path: &[Step], name: &str) -> Result<Self> {
        Ok(Self(self.0.rename(path, name)?))
    }

    pub(crate) fn set_source(&self, path: &[Step], source: &str) -> Result<Self> {
        Ok(Self(self.0.set_source(path, source)?))
    }

    pub(crate) fn rewrite(
        &self,
        rewrite: impl FnMut(&[Step], &Node, &str) -> Option<String>,
    ) -> Result<Self> {
        Ok(Self(self.0.rewrite(rewrite)?))
    }
}

impl std::ops::Deref for Document {
    type Target = yaml::Document;

    fn deref(&self) -> &yaml::Document {
        &self.0
    }
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        match error {
            EditError::Shared(_) => Self::new(format!("{error}: edit it in the YAML view")),
            _ => Self::new(error),
        }
    }
}
