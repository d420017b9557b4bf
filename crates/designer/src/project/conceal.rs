//! Swaps credentials for placeholders on the way to the page, and back again.

use lodestate_model::{
    Masker, credentials,
    yaml::{self, Document},
};
use serde_json::Value;

use super::secrets::{Secrets, is_reference};
use crate::{Error, Result};

/// Every credential met so far. A placeholder keeps its meaning for the whole run.
#[derive(Default)]
pub(super) struct Placeholders {
    /// Each one as it is written, and what that means.
    kept: Vec<(String, Value)>,
    pub(super) masker: Masker,
}

impl Placeholders {
    pub(super) fn conceal(
        &mut self,
        document: &Document,
        secrets: &Secrets<'_>,
    ) -> Result<Document> {
        let root = document.value();
        let concealed = document.rewrite(|path, node, source| {
            let text = node.text()?;
            let value = node.value();
            let harmless =
                text.is_empty() || value.is_null() || value.is_boolean() || is_reference(text);
            // The user's own `(secret-1)` must not be taken for a placeholder on its way back.
            if harmless
                || !(secrets.are_at(&root, path)
                    || secrets.are_anchored(path, text)
                    || !credentials::within(text).is_empty()
                    || self.masker.finds(text)
                    || number(text).is_some())
            {
                return None;
            }
            let secret = (source.to_owned(), value);
            let index = self
                .kept
                .iter()
                .position(|kept| *kept == secret)
                .unwrap_or_else(|| {
                    self.kept.push(secret);
                    self.kept.len() - 1
                });
            Some(format!("(secret-{})", index + 1))
        });
        Ok(concealed?)
    }

    pub(super) fn reveal(&self, document: &Document) -> Result<Document> {
        let kept = |text: &str| self.kept.get(number(text)?.checked_sub(1)?);
        let mut broken = None;
        let quoted = document.rewrite(|path, node, _| {
            let text = node.text()?;
            if text.contains("(secret-") && kept(text).is_none() {
                broken = Some(yaml::Step::join(path));
            }
            kept(text).map(|(_, value)| yaml::inline(value))
        })?;
        if let Some(path) = broken {
            return Err(Error::new(format!(
                "`{path}`: keep a hidden value as it is, or replace all of it"
            )));
        }
        // A credential gets its own spelling back, unless it has moved to where that
        // means something else.
        let verbatim =
            document.rewrite(|_, node, _| kept(node.text()?).map(|(source, _)| source.clone()));
        Ok(verbatim
            .ok()
            .filter(|verbatim| verbatim.value() == quoted.value())
            .unwrap_or(quoted))
    }
}

fn number(placeholder: &str) -> Option<usize> {
    placeholder
        .strip_prefix("(secret-")?
        .strip_suffix(')')?
        .parse()
        .ok()
}
