//! What a project has made, and for whom. Nothing here is secret.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use lodestate_model::{Key, Mode, Object, Surface, names, project::WaitFor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    migrations::Migrations,
    outputs::Outputs,
    value_key::{Section, ValueKey},
    vars::Vars,
};
use crate::{
    as_list,
    graph::Graph,
    kinds,
    revision::{Command, RunOutcome},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Inventory {
    /// Tells this state from that of any other project of the same name. None until it is
    /// first written.
    pub(crate) lineage: Option<String>,
    /// How often it has been written.
    pub(crate) serial: u64,
    /// Who wrote it last.
    pub(crate) applied: Option<Applied>,
    /// The name that its objects are marked with, if state was imported into another namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<String>,
    /// Whether there are stored values, so that their loss is noticed.
    pub(crate) has_values: bool,
    /// The name of each cluster and provider, by id.
    pub(crate) targets: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vars::is_empty")]
    pub(super) vars: Vars,
    pub(crate) instances: IndexMap<String, InstanceRecord>,
    #[serde(skip_serializing_if = "Migrations::is_empty")]
    pub(crate) migrations: Migrations,
    #[serde(with = "as_list")]
    pub(crate) entries: BTreeMap<EntryId, Entry>,
}

impl Inventory {
    pub(crate) fn is_empty(&self) -> bool {
        self.instances.is_empty() && self.entries.is_empty()
    }

    pub(crate) fn last_run(&self) -> Option<&Run> {
        self.applied.as_ref()?.run.as_ref()
    }

    /// Who needed whom, by their indices in `instances`.
    pub(crate) fn graph(&self) -> Graph {
        let mut groups = IndexMap::<String, Vec<usize>>::new();
        for (index, (name, record)) in self.instances.iter().enumerate() {
            for group in names::groups_of(name, &record.item_suffixes) {
                groups.entry(group).or_default().push(index);
            }
        }
        let node = |name: &String| {
            let group = || Some(self.instances.len() + groups.get_index_of(name)?);
            self.instances.get_index_of(name).or_else(group)
        };
        let needs = self.instances.values();
        let needs = needs.map(|it| it.dependencies.iter().filter_map(node).collect());
        Graph::new(needs.collect(), groups.into_values())
    }

    /// The entries that no search by label finds: patches, DNS records, and the claims
    /// that a StatefulSet has left.
    pub(super) fn unlabelled(&self) -> Vec<(EntryId, Entry)> {
        let entries = self.entries.iter().filter(|(entry_id, entry)| {
            entry_id.patcher.is_some()
                || entry_id.key.group == Object::DNS_GROUP
                || (entry.mode == Mode::Ensure && kinds::is_pvc(&entry_id.key))
        });
        let copy = |(entry_id, entry): (&EntryId, &Entry)| {
            (
                entry_id.clone(),
                Entry {
                    sync_digest: None,
                    ..entry.clone()
                },
            )
        };
        entries.map(copy).collect()
    }
}

/// The last run that had changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Applied {
    /// `user@host`.
    pub(crate) by: String,
    pub(crate) at: Timestamp,
    /// None in format 1.
    #[serde(default)]
    pub(crate) run: Option<Run>,
}

/// What can be told about a revision with no right to Secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The project's id, which the state's name may have in a shorter form.
    pub(crate) project: String,
    pub(crate) revision: u64,
    pub(crate) command: Command,
    pub(crate) outcome: RunOutcome,
}

/// One instance as it was last applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct InstanceRecord {
    pub(crate) component: String,
    /// The name that its objects' default names come from.
    pub(crate) original: String,
    /// What `forEach` has added to each part of its name. Empty if nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) item_suffixes: Vec<String>,
    /// The names of the instances that it needs. That of a `forEach` stands for all its members.
    pub(crate) dependencies: Vec<String>,
    /// The length of its longest chain of dependencies. Deeper instances are removed first.
    pub(crate) depth: usize,
    /// Its outputs. None until it has been applied once.
    pub(crate) outputs: Option<Outputs>,
    pub(crate) surface: Surface,
    /// The stored values that it uses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<ValueKey>,
    /// The names of the generated secrets that its args refer to. None if the record does not say.
    pub(crate) secrets: Option<Vec<String>>,
    /// The releases whose hooks are its to run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) releases: Vec<String>,
    /// The objects of others that its `waitFor` is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) awaited: Vec<(Key, Entry)>,
    /// Whether its stored values are protected. None if the record does not say.
    pub(crate) protect: Option<bool>,
    /// For an instance whose outputs describe a connection, a digest of its args without
    /// their secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) args_digest: Option<String>,
}

impl InstanceRecord {
    /// Whether it is known to use the stored value `key`.
    pub(crate) fn uses(&self, key: &ValueKey) -> bool {
        match key.section {
            Section::Secrets => self.secrets.iter().flatten().any(|name| *name == key.name),
            _ => self.values.contains(key),
        }
    }
}

/// An object, or one instance's patch of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct EntryId {
    #[serde(flatten)]
    pub(crate) key: Key,
    /// For a patch, its field manager.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) patcher: Option<String>,
}

impl EntryId {
    /// Ends the `patcher` of an instance's use of a Gateway's listeners, which is no field manager.
    pub(crate) const LISTENERS: &str = "+listeners";

    pub(crate) fn is_for_listeners(&self) -> bool {
        self.patcher
            .as_ref()
            .is_some_and(|it| it.ends_with(Self::LISTENERS))
    }

    pub(crate) fn owned(key: &Key) -> Self {
        Self {
            key: key.clone(),
            patcher: None,
        }
    }
}

/// What is known about an object or patch. It is recorded before the first write, with no uid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) api_version: String,
    pub(crate) mode: Mode,
    /// The instances that want it.
    pub(crate) instances: Vec<String>,
    /// The object's uid. For one of a provider, the project's mark among its owners.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) uid: Option<String>,
    /// A digest of what was wanted together with the live object that met it. While that
    /// pair stays the same, a dry run would show nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sync_digest: Option<String>,
    /// For what leaves no live object to compare with, such as a finished Job: a digest
    /// of what was carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) done_digest: Option<String>,
    /// Short digests of the paths of the fields that the project has set, one after another.
    /// The object's managed fields can be cleared or taken over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<String>,
    /// For a volume, the size that the project asked for. The live one may have been grown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) protect: bool,
    /// Whether it is a workload's own Secret or ConfigMap.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) derived: bool,
    /// Whether it is a CRD that other projects use without owning it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shared: bool,
    /// Whether it was there before the project had it, so that no rollback deletes it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) adopted: bool,
    /// What `waitFor` asks of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) wait_for: Vec<WaitFor>,
    /// Why it was kept when it was no longer wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kept: Option<String>,
}

impl Entry {
    /// The entry of an object that is about to be written.
    pub(crate) fn new(
        api_version: &str,
        mode: Mode,
        instances: Vec<String>,
        protect: bool,
    ) -> Self {
        Self {
            api_version: api_version.to_owned(),
            mode,
            instances,
            uid: None,
            sync_digest: None,
            done_digest: None,
            fields: None,
            size: None,
            protect,
            derived: false,
            shared: false,
            adopted: false,
            wait_for: Vec::new(),
            kept: None,
        }
    }
}
