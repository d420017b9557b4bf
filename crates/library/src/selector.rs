//! Label selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use lodestate_model::{
    Native,
    json::{items, text},
    shape::Restriction,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::native::lean;

/// The label that a workload's pods are selected by.
pub(crate) const NAME_LABEL: &str = "app.kubernetes.io/name";
/// Has the first number that a workload's Service leads to. While that changes, the Service
/// must send nothing to the new pods, which do not listen on the old port.
pub(crate) const PORT_LABEL: &str = "lodestate.dev/port";

/// Which pods are meant: plain labels, or the native `matchLabels` and
/// `matchExpressions`. All of them must hold, so an empty selector means every pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = Restriction::throughout)]
pub struct Selector {
    /// Labels that a pod must have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    match_labels: BTreeMap<String, String>,
    /// Conditions on a pod's labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Native<LabelSelectorRequirement>>,
    #[serde(flatten)]
    plain: BTreeMap<String, String>,
}

impl Selector {
    /// The pods that have all these labels.
    pub fn labels<K: Into<String>, V: Into<String>>(
        labels: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let match_labels = labels
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        Self {
            match_labels,
            ..Self::default()
        }
    }

    /// Whether it means every pod.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty() && self.plain.is_empty()
    }

    /// Its labels, unless it also has expressions.
    pub(crate) fn only_labels(&self) -> Option<BTreeMap<&String, &String>> {
        self.match_expressions
            .is_empty()
            .then(|| self.plain.iter().chain(&self.match_labels).collect())
    }

    /// Whether it means a pod with these `labels`.
    pub(crate) fn matches(&self, labels: &Value) -> bool {
        let holds = |expression: &Value| {
            let label = &labels[text(&expression["key"])];
            match text(&expression["operator"]) {
                "In" => items(&expression["values"]).contains(label),
                "NotIn" => !items(&expression["values"]).contains(label),
                operator => (operator == "Exists") == label.is_string(),
            }
        };
        let mut own = self.plain.iter().chain(&self.match_labels);
        own.all(|(name, value)| labels[name] == *value)
            && items(&json!(self.match_expressions)).iter().all(holds)
    }

    /// The native LabelSelector.
    pub fn native(&self) -> Value {
        let labels: BTreeMap<_, _> = self.plain.iter().chain(&self.match_labels).collect();
        lean(json!({"matchLabels": labels, "matchExpressions": self.match_expressions}))
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.native() == other.native()
    }
}
