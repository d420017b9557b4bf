//! What sets the five kinds apart.

use std::{borrow::Cow, sync::OnceLock};

use k8s_openapi::api::{apps::v1 as apps, batch::v1 as batch};
use lodestate_model::{Error, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Kind, Resource};

/// A kind of workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum WorkloadKind {
    /// Interchangeable pods that keep running.
    #[default]
    Deployment,
    /// Pods that each keep their name and storage.
    StatefulSet,
    /// One pod on each node.
    DaemonSet,
    /// Pods that run to their end, once for each change.
    Job,
    /// A Job on a schedule.
    CronJob,
}

impl WorkloadKind {
    const ALL: [Self; 5] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
    ];

    /// The kind of its objects.
    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => Kind::DEPLOYMENT,
            Self::StatefulSet => Kind::STATEFUL_SET,
            Self::DaemonSet => Kind::DAEMON_SET,
            Self::Job => Kind::JOB,
            Self::CronJob => Kind::CRON_JOB,
        }
    }

    pub(super) fn of(resource: &Resource) -> Option<Self> {
        let matches =
            |kind: Kind| kind.name == resource.kind && kind.api_version == resource.api_version;
        Self::ALL
            .into_iter()
            .find(|candidate| matches(candidate.kind()))
    }

    /// Whether its pods run to an end.
    pub(super) fn is_batch(self) -> bool {
        matches!(self, Self::Job | Self::CronJob)
    }

    /// Whether it has replicas, and carries its Service.
    pub(super) fn is_exposable(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet)
    }

    /// Whether the workload with this `spec` replaces its pods one after another.
    pub(super) fn rolls(self, spec: &Value) -> bool {
        !self.is_batch()
            && spec["strategy"]["type"] != "Recreate"
            && spec["updateStrategy"]["type"] != "OnDelete"
    }

    /// The pod template in a spec.
    pub(super) fn template(self, spec: &Value) -> &Value {
        if self == Self::CronJob {
            &spec["jobTemplate"]["spec"]["template"]
        } else {
            &spec["template"]
        }
    }

    /// The pod template in a spec, added if it is missing.
    pub(super) fn template_mut(self, spec: &mut Value) -> &mut Value {
        if self == Self::CronJob {
            &mut spec["jobTemplate"]["spec"]["template"]
        } else {
            &mut spec["template"]
        }
    }

    fn spec_fields(self, generator: &mut SchemaGenerator) -> Map<String, Value> {
        let mut schema = match self {
            Self::Deployment => apps::DeploymentSpec::json_schema(generator),
            Self::StatefulSet => apps::StatefulSetSpec::json_schema(generator),
            Self::DaemonSet => apps::DaemonSetSpec::json_schema(generator),
            Self::Job => batch::JobSpec::json_schema(generator),
            Self::CronJob => batch::CronJobSpec::json_schema(generator),
        };
        match schema.remove("properties") {
            Some(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}

/// Native fields of the spec of any kind of workload.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct WorkloadSpec(pub Map<String, Value>);

impl WorkloadSpec {
    /// The fields, unless one belongs to another kind.
    pub(super) fn of_kind(&self, kind: WorkloadKind) -> Result<Value> {
        static FIELDS: OnceLock<[Map<String, Value>; 5]> = OnceLock::new();
        let fields = FIELDS.get_or_init(|| {
            let mut generator = SchemaGenerator::default();
            WorkloadKind::ALL.map(|kind| kind.spec_fields(&mut generator))
        });
        if let Some(field) = self
            .0
            .keys()
            .find(|field| !fields[kind as usize].contains_key(*field))
        {
            let nested = kind == WorkloadKind::CronJob
                && fields[WorkloadKind::Job as usize].contains_key(field);
            let advice = if nested {
                "put it under `jobTemplate.spec`"
            } else {
                "remove it, or change `kind`"
            };
            return Err(
                Error::new(format!("the spec of a {kind:?} has no `{field}`: {advice}"))
                    .at(field)
                    .at("spec"),
            );
        }
        Ok(Value::Object(self.0.clone()))
    }
}

impl JsonSchema for WorkloadSpec {
    fn schema_name() -> Cow<'static, str> {
        "WorkloadSpec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let names = "Deployment, StatefulSet, DaemonSet, Job or CronJob";
        spec_schema(&WorkloadKind::ALL, names, generator)
    }
}

/// The schema of a [`WorkloadSpec`] that is always a StatefulSet's.
pub(crate) struct StatefulSpec;

impl JsonSchema for StatefulSpec {
    fn schema_name() -> Cow<'static, str> {
        "StatefulSpec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        spec_schema(&[WorkloadKind::StatefulSet], "StatefulSet", generator)
    }
}

/// The schema of a [`WorkloadSpec`] whose pods run to an end.
pub(crate) struct BatchSpec;

impl JsonSchema for BatchSpec {
    fn schema_name() -> Cow<'static, str> {
        "BatchSpec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let kinds = [WorkloadKind::Job, WorkloadKind::CronJob];
        spec_schema(&kinds, "Job or CronJob", generator)
    }
}

/// One object with the fields of all `kinds`, so that a misspelt field gets a plain error.
fn spec_schema(kinds: &[WorkloadKind], names: &str, generator: &mut SchemaGenerator) -> Schema {
    let mut properties = Map::new();
    for (name, field) in kinds.iter().flat_map(|kind| kind.spec_fields(generator)) {
        match properties.get_mut(&name) {
            // Only `updateStrategy` has another type in another kind.
            Some(other) if other["$ref"] != field["$ref"] => {
                *other =
                    json!({"description": "How pods are replaced.", "anyOf": [other.take(), field]})
            }
            Some(_) => {}
            None => drop(properties.insert(name, field)),
        }
    }
    json_schema!({
        "description": format!("The native spec of a {names}."),
        "type": "object",
        "properties": properties,
    })
}
