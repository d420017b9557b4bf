//! What a plan promises, as digests: all that the check of approval compares, and nothing
//! that could give a secret away. A plan file holds exactly this.

use std::collections::{BTreeMap, BTreeSet};

use lodestate_model::{HookPhase, Key, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    decision::Decision, hooks::HookRun, operations::Plan, records::RecordOperation,
    removal::Removal, values::ValueOperation,
};
use crate::{
    as_list,
    report::Action,
    state::{EntryId, ValueKey},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terms {
    #[serde(skip)]
    pub(crate) digester: Digester,
    pub(super) has_changes: bool,
    /// The instances whose objects may come out with other values.
    pub(crate) provisional: BTreeSet<String>,
    /// For each wanted object, whether or not it changes.
    #[serde(with = "as_list")]
    pub(super) writes: BTreeMap<EntryId, WriteTerms>,
    pub(super) hooks: Vec<HookTerms>,
    /// Each of Helm's records, and whether some of it stays.
    pub(super) takeovers: Vec<(ValueKey, bool)>,
    #[serde(with = "as_list")]
    pub(super) removals: BTreeMap<EntryId, RemovalTerms>,
    #[serde(with = "as_list")]
    pub(super) values: BTreeMap<ValueKey, ValueTerms>,
    pub(super) records: BTreeSet<String>,
    pub(super) steps: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WriteTerms {
    pub(super) action: Option<Action>,
    pub(super) manifest: String,
    pub(super) is_pending: bool,
    /// What an update sends.
    pub(super) request: Option<String>,
    pub(super) basis: Option<BasisTerms>,
    pub(super) fields: Vec<FieldTerms>,
    pub(super) at_stake: Vec<Key>,
    pub(super) stuck_pods: Vec<String>,
}

/// The live object that a write was decided for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BasisTerms {
    pub(super) uid: String,
    content: String,
    pub(super) is_ours: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FieldTerms {
    /// Of the path together with the old value.
    pub(super) before: String,
    pub(super) after: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookTerms {
    pub(super) instance: String,
    pub(super) phase: HookPhase,
    pub(super) entry_id: EntryId,
    pub(super) manifest: String,
    pub(super) adopts: bool,
    pub(super) at_stake: Vec<Key>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RemovalTerms {
    pub(super) action: Option<Action>,
    pub(super) uid: String,
    pub(super) at_stake: Vec<Key>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ValueTerms {
    pub(super) action: Action,
    pub(super) before: String,
}

impl Terms {
    pub(crate) fn of(plan: &Plan, digester: Digester) -> Self {
        let writes = plan.objects.iter();
        let takeovers = plan.takeovers.iter();
        let removals = plan.removals.iter().filter(|(_, it)| it.is_change());
        let values = plan.values.iter();
        Self {
            has_changes: plan.has_changes(),
            provisional: plan.provisional.iter().cloned().collect(),
            writes: writes
                .map(|(id, it)| (id.clone(), digester.write(it)))
                .collect(),
            hooks: plan.hooks.iter().map(|it| digester.hook(it)).collect(),
            takeovers: takeovers
                .map(|it| (it.key.clone(), it.trimmed.is_some()))
                .collect(),
            removals: removals
                .map(|(id, it)| (id.clone(), digester.removal(it)))
                .collect(),
            values: values
                .map(|(key, it)| (key.clone(), digester.value(it)))
                .collect(),
            records: plan.records.iter().map(|it| digester.record(it)).collect(),
            steps: plan.steps().map(|it| digester.digest(json!(it))).collect(),
            digester,
        }
    }
}

/// Makes terms under a key, without which no guess can be tested against them.
#[derive(Clone, Default)]
pub(crate) struct Digester(pub(crate) String);

impl Digester {
    pub(crate) fn digest(&self, value: Value) -> String {
        names::digest(&Value::Array(vec![self.0.as_str().into(), value]))
    }

    pub(super) fn write(&self, decision: &Decision) -> WriteTerms {
        // Only those who can read an object know its uid, so that guards its live values too.
        let uid = decision.basis.as_ref().map(|it| &it.uid);
        let fields = decision.fields.iter().map(|field| FieldTerms {
            before: self.digest(json!([uid, field.path, field.before])),
            after: self.digest(json!([uid, field.after])),
        });
        WriteTerms {
            action: decision.action,
            manifest: self.digest(json!(decision.wanted.digest)),
            is_pending: decision.wanted.pending,
            request: decision.update().map(|body| self.digest(body)),
            basis: decision.basis.as_ref().map(|basis| BasisTerms {
                uid: self.digest(json!(uid)),
                content: self.digest(json!([uid, basis.digest])),
                is_ours: basis.ours,
            }),
            fields: fields.collect(),
            at_stake: decision.at_stake.clone(),
            stuck_pods: decision.stuck_pods.clone(),
        }
    }

    pub(super) fn hook(&self, run: &HookRun) -> HookTerms {
        HookTerms {
            instance: run.wanted.instance.clone(),
            phase: run.phase,
            entry_id: run.wanted.entry_id.clone(),
            manifest: self.digest(json!(run.wanted.digest)),
            adopts: run.adopts,
            at_stake: run.at_stake.clone(),
        }
    }

    pub(super) fn removal(&self, removal: &Removal) -> RemovalTerms {
        RemovalTerms {
            action: removal.action,
            uid: self.digest(json!(removal.uid())),
            at_stake: removal.at_stake.clone(),
        }
    }

    pub(super) fn value(&self, value: &ValueOperation) -> ValueTerms {
        let dropped = value
            .before
            .as_ref()
            .filter(|_| value.action == Action::Drop);
        ValueTerms {
            action: value.action,
            before: self.digest(json!(dropped)),
        }
    }

    pub(super) fn record(&self, record: &RecordOperation) -> String {
        self.digest(json!([record.instance, record.entry_id, record.note]))
    }
}
