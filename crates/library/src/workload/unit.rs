//! The component `k8s.apps.workload.v1`.

use lodestate_model::{Context, Error, Meta, Result, Unit, network::L4Endpoint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NetworkInterface, Workload, WorkloadArgs, WorkloadKind, backup};
use crate::{
    AccessPoint, Cluster, ImageRegistry, Namespace, Placement, Repository, Routes, Service, Slot,
    Usage, access::first_url, backups::BackupArgs,
};

pub(crate) struct WorkloadUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    /// What runs the pods. Default: `Deployment`, or the kind of `existing`.
    kind: Option<WorkloadKind>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    placement: Placement,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    workload: WorkloadArgs,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    routes: Routes,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    backup: BackupArgs,
    /// The name of the interface that the output `networkInterface` describes. Default: `eth0`.
    network_interface: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
    /// The access point that its routes go through.
    access_point: Option<AccessPoint>,
    /// The registries whose credentials its images are pulled with.
    #[serde(default)]
    registries: Vec<ImageRegistry>,
    /// Where the claims of its `storage` are backed up.
    restic_repo: Option<Repository>,
    /// A workload to patch or read instead of creating one.
    existing: Option<Workload>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outputs {
    /// The workload.
    workload: Workload,
    /// Its namespace.
    namespace: Namespace,
    /// Its Service, if it has a port.
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Service>,
    /// Every way to reach that Service.
    endpoints: Vec<L4Endpoint>,
    /// The URL of its first route, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// A network interface of its pods.
    network_interface: NetworkInterface,
}

impl Unit for WorkloadUnit {
    const META: Meta = Meta::new(
        "k8s.apps.workload.v1",
        "Workload",
        "Runs containers as a Deployment, StatefulSet, DaemonSet, Job or CronJob, with the Service, files, \
         storage, routes and network policy that they need.",
    )
    .shown("Workloads", "container");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, mut args: Args, inputs: Inputs) -> Result<Outputs> {
        let cluster = &inputs.k8s_cluster;
        let existing = inputs.existing.as_ref();
        let kind = args.kind.unwrap_or_default().kind();
        if let Some(existing) =
            existing.filter(|existing| args.kind.is_some() && existing.kind != kind.name)
        {
            return Err(Error::new(format!(
                "`kind` disagrees with `existing`, which is {}",
                existing.resource
            ))
            .at("kind"));
        }
        let slot = args.placement.slot(
            cx,
            cluster,
            kind,
            inputs.namespace.as_ref(),
            existing.map(AsRef::as_ref),
        )?;
        slot.refuse_unused(args.workload.has_fields())?;
        args.workload.registries = inputs.registries;

        // The Service of an existing workload is someone else's too, so `service` patches it.
        let mut theirs = existing.and_then(|existing| existing.service.clone());
        if let Some(service) = &mut theirs
            && let Some(patch) = args.workload.service.take()
        {
            slot.refuse_unused(true)?;
            let slot = Slot::of(cluster, service)?.using(Usage::Patch);
            *service = Service::declare(cx, &slot, &patch).map_err(|error| error.at("service"))?;
        }
        let (mut workload, own) = Workload::declare(cx, &slot, &args.workload)?;
        if let Some(repository) = args.backup.repository(inputs.restic_repo.as_ref())? {
            backup::declare(cx, &slot, &args.workload, (repository, &args.backup))?;
        }
        if let Some(service) = &theirs {
            (workload.service, workload.endpoints) = (theirs.clone(), service.endpoints.clone());
        }
        let service = own.inspect(|service| service.advertise(cx)).or(theirs);
        let portless = || Error::new("a route needs a Service: give a container a `port`");
        let backend = service.as_ref().ok_or_else(portless);
        let url = first_url(cx, |cx| {
            args.routes
                .declare(cx, inputs.access_point.as_ref(), workload.name(), backend)
        })?;

        Ok(Outputs {
            namespace: Namespace::named(cluster, workload.namespace())?,
            endpoints: service
                .iter()
                .flat_map(|service| service.endpoints.clone())
                .collect(),
            network_interface: NetworkInterface::new(
                args.network_interface.as_deref().unwrap_or("eth0"),
                &workload,
            ),
            service,
            workload,
            url,
        })
    }
}
