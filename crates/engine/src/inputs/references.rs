//! References in manifests and values files. Nothing resolves them there, so `${{ secrets.db }}`
//! would be deployed as the password.

use std::collections::BTreeSet;

use lodestate_model::{
    json::any_text,
    project::{Project, mentions},
    question::Document,
};

use super::InputFiles;
use crate::{
    code::Code,
    error::{Error, Result},
};

/// The project's vars and secrets, each as `vars.NAME` or `secrets.NAME`.
pub(crate) struct Referable(BTreeSet<String>);

impl Referable {
    pub(crate) fn of(project: &Project) -> Self {
        let vars = project.vars.keys().map(|name| format!("vars.{name}"));
        let secrets = project.secrets.keys().map(|name| format!("secrets.{name}"));
        Self(vars.chain(secrets).collect())
    }

    /// Fails if a value in a file of the user's refers to one. A text of several lines is some
    /// other program's file, such as a workflow, whose syntax that may be.
    pub(crate) fn refuse_in(&self, document: &Document, files: &InputFiles) -> Result<()> {
        if self.0.is_empty() || document.origin.contains("://") {
            return Ok(());
        }
        let mut found = None;
        any_text(&document.value, &mut |text| {
            let paths =
                mentions(text).filter_map(|it| Some(format!("{}.{}", &text[it.root], it.field?)));
            found = paths
                .filter(|_| !text.trim().contains('\n'))
                .find(|it| self.0.contains(it));
            found.is_some()
        });
        let Some(path) = found else {
            return Ok(());
        };
        let name = files.name(&document.origin);
        let message = format!(
            "{name} has `${{{{ {path} }}}}`, which is no reference there, and would be deployed as it is"
        );
        Err(Error::of(Code::File, message).advise(
            "Move that value into the project file, under the instance's `values` or `objects`. There, `$${{` is the text itself",
        ))
    }
}
