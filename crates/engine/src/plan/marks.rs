//! How a project is named among the owners of a provider's object, such as a DNS record.

use lodestate_model::names;

use super::context::Context;
use crate::state::Entry;

/// The mark reads `shop#0a1b2c3d.9f8e7`: the project, the lineage of its state, and the
/// cluster that holds that. So a copy of the project in another cluster is another owner.
pub(crate) struct Marks {
    pub(crate) current: String,
    /// The one that the entry says was written, if that is another.
    former: Option<String>,
}

impl Marks {
    /// The project's marks for the object of `entry`.
    pub(crate) fn of(context: &Context, entry: Option<&Entry>) -> Self {
        let name = context.owner.name();
        // Cloudflare's comments are short.
        let short = name.strip_prefix("lodestate/").unwrap_or(name);
        let cluster = names::digest(&context.state_namespace.target.as_str().into());
        let current = format!("{short}#{:.8}.{cluster:.5}", context.lineage);
        // Format 1 marked with the name alone, and did not record that.
        let written = entry.filter(|entry| entry.done_digest.is_some());
        let former = written.map(|entry| entry.uid.clone().unwrap_or_else(|| name.clone()));
        Self {
            former: former.filter(|former| *former != current),
            current,
        }
    }

    /// Whether an object with these `owners` is this project's alone.
    pub(crate) fn include_all(&self, owners: &[String]) -> bool {
        !owners.is_empty() && owners.iter().all(|owner| self.include(owner))
    }

    /// Whether `owner` is this project. In one place there is one state, so another lineage
    /// there is that of a state that was lost.
    pub(crate) fn include(&self, owner: &str) -> bool {
        fn place(mark: &str) -> Option<(&str, &str)> {
            Some((mark.split_once('#')?.0, mark.rsplit_once('.')?.1))
        }
        self.former.as_deref() == Some(owner) || place(owner) == place(&self.current)
    }
}
