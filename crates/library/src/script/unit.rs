//! The component `k8s.script.v1`.

use indexmap::IndexMap;
use lodestate_model::{Context, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Script;
use crate::{
    Container, Kind, Metadata, Namespace, Placement, PolicyArgs, Storage, Workload, WorkloadArgs,
    WorkloadSpec, registry::PodInputs,
};

pub(crate) struct ScriptUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    script: Script,
    /// When it runs, such as `0 3 * * *`. Without one it runs once, and again whenever it changes.
    schedule: Option<String>,
    /// The name of its Job or CronJob. Default: the instance's.
    name: Option<String>,
    /// Its namespace, created if missing. Default: the project's, else one named as the instance.
    namespace: Option<String>,
    /// The labels and annotations of its Job or CronJob.
    metadata: Option<Metadata>,
    /// More fields of its container, such as `resources`.
    container: Option<Container>,
    /// Writable folders, by absolute path.
    #[serde(default)]
    storage: IndexMap<String, Storage>,
    /// A network policy for its pods. `allowedEndpoints` are added to it.
    network_policy: Option<PolicyArgs>,
    /// Native fields of the Job's or CronJob's spec, merged over the generated ones.
    #[schemars(with = "Option<crate::workload::BatchSpec>")]
    spec: Option<WorkloadSpec>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The Job or CronJob.
    workload: Workload,
    /// Its namespace.
    namespace: Namespace,
}

impl Unit for ScriptUnit {
    const META: Meta = Meta::new(
        "k8s.script.v1",
        "Script",
        "Runs a shell script as a Job, or on a schedule as a CronJob. The order is pre-install, packages, \
         setup, main; cleanup runs exactly once, on failure and SIGTERM too.",
    )
    .shown("Workloads", "scroll-text");
    type Args = Args;
    type Inputs = PodInputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: PodInputs) -> Result<Outputs> {
        let cluster = &inputs.k8s_cluster;
        let kind = if args.schedule.is_some() {
            Kind::CRON_JOB
        } else {
            Kind::JOB
        };
        let placement = Placement {
            name: args.name,
            namespace: args.namespace,
            mode: None,
            metadata: args.metadata,
        };
        let slot = placement.slot(cx, cluster, kind, inputs.namespace.as_ref(), None)?;
        let workload = WorkloadArgs {
            container: Some(args.script.container(
                cx,
                &slot,
                args.container.unwrap_or_default(),
            )?),
            schedule: args.schedule,
            storage: args.storage,
            network_policy: args.network_policy,
            spec: args.spec,
            registries: inputs.registries,
            ..WorkloadArgs::default()
        };
        let (workload, _) = Workload::declare(cx, &slot, &workload)?;
        Ok(Outputs {
            namespace: Namespace::named(cluster, workload.namespace())?,
            workload,
        })
    }
}
