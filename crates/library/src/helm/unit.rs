//! The components `k8s.helm-chart.v1` and `k8s.rendered-chart.v1`.

use std::collections::BTreeMap;

use lodestate_model::{
    Context, Meta, Result, Unit, chart::Manifest, network::L4Endpoint, shape::Restriction, yaml,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ChartArgs, policy};
use crate::{
    AccessPoint, Cluster, Namespace, PolicyArgs, Routes, Service, ServiceArgs, TerminalArgs,
    Workload, access::first_url, native::joined,
};

/// A shorter value, such as a user's name, would be masked in text that has nothing to do with it.
const SHORTEST_SECRET: usize = 10;

pub(crate) struct HelmChartUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    chart: ChartArgs,
    /// The release's namespace, created if missing. Default: the project's, else one
    /// named as the instance.
    namespace: Option<String>,
    /// The primary Service. Default: the one named as the release, else the only one.
    service_name: Option<String>,
    /// Overrides the primary Service, which keeps the chart's ports.
    service: Option<ServiceArgs>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    routes: Routes,
    /// A network policy. Without a `selector` it governs each of the chart's pods, those of hooks too.
    #[schemars(transform = Restriction::error)]
    network_policy: Option<PolicyArgs>,
    /// More of them.
    #[serde(default)]
    #[schemars(transform = Restriction::error)]
    network_policies: Vec<PolicyArgs>,
    /// How `lodestate terminal` enters the chart's pods.
    terminal: Option<TerminalArgs>,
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
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The release's namespace.
    namespace: Namespace,
    /// The primary Service, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Service>,
    /// Every way to reach each port of the primary Service.
    endpoints: Vec<L4Endpoint>,
    /// The URL of its first route, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Every Service, by name.
    services: BTreeMap<String, Service>,
    /// Every workload, by name.
    workloads: BTreeMap<String, Workload>,
}

impl Unit for HelmChartUnit {
    const META: Meta = Meta::new(
        "k8s.helm-chart.v1",
        "Helm chart",
        "Renders a chart with Helm, then plans, applies and waits for it object by object, and runs its hooks.",
    )
    .shown("Kubernetes", "ship-wheel");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let cluster = &inputs.k8s_cluster;
        let namespace = Namespace::resolve(
            cx,
            cluster,
            args.namespace.as_deref(),
            inputs.namespace.as_ref(),
        )?;
        let mut release = args.chart.render(cx, Some(cluster), namespace.name())?;
        release.service_name = args.service_name;
        if let Some(mut service) = args.service {
            // Like any other Service, it is inside the cluster unless the args say otherwise.
            // Labels and annotations alone leave it as it is.
            if !(service.is_empty() && service.metadata.is_some()) {
                service.external.get_or_insert(false);
            }
            release.override_service(cluster, &service)?;
        }
        let objects = release.declare(cx, cluster)?;
        if let Some(service) = &objects.service {
            service.advertise(cx);
        }
        let backend = objects.service.as_ref().ok_or_else(|| release.no_primary());
        let url = first_url(cx, |cx| {
            args.routes
                .declare(cx, inputs.access_point.as_ref(), &release.name, backend)
        })?;
        for (index, (path, policy)) in joined(
            "networkPolicy",
            &args.network_policy,
            &args.network_policies,
        )
        .enumerate()
        {
            policy::declare(cx, cluster, &release, index + 1, policy)
                .map_err(|error| error.at(&path.replace("Policys", "Policies")))?;
        }
        let shell = args.terminal.and_then(|terminal| terminal.shell);
        cx.surface()
            .terminals
            .iter_mut()
            .for_each(|terminal| terminal.shell.clone_from(&shell));

        // Of two with one name, the first in the chart's order stays.
        let workloads = objects
            .workloads
            .into_iter()
            .rev()
            .map(|workload| (workload.name().to_owned(), workload));
        let endpoints = objects
            .service
            .iter()
            .flat_map(|service| service.endpoints.clone())
            .collect();
        Ok(Outputs {
            namespace,
            service: objects.service,
            endpoints,
            url,
            services: objects.services,
            workloads: workloads.collect(),
        })
    }
}

pub(crate) struct RenderedChartUnit;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RenderedArgs {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    chart: ChartArgs,
    /// `.Release.Namespace`. Default: the project's, else the instance's name.
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RenderedInputs {
    /// The cluster that `lookup` and `.Capabilities` see.
    k8s_cluster: Option<Cluster>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct RenderedOutputs {
    /// The chart's objects as YAML documents, hooks included.
    manifest: String,
}

impl Unit for RenderedChartUnit {
    const META: Meta = Meta::new(
        "k8s.rendered-chart.v1",
        "Rendered chart",
        "Renders a chart to text, and applies nothing.",
    )
    .shown("Kubernetes", "file-code");
    type Args = RenderedArgs;
    type Inputs = RenderedInputs;
    type Outputs = RenderedOutputs;

    fn run(
        cx: &mut Context<'_>,
        args: RenderedArgs,
        inputs: RenderedInputs,
    ) -> Result<RenderedOutputs> {
        let namespace = args.namespace.as_deref().unwrap_or(cx.default_namespace());
        let release = args
            .chart
            .render_as(cx, inputs.k8s_cluster.as_ref(), namespace, false)?;
        // Outputs are printed and stored in the open.
        let secrets = release
            .manifests
            .iter()
            .map(|manifest| &manifest.body)
            .filter(|body| body["kind"] == "Secret");
        let data = secrets
            .flat_map(|body| [&body["data"], &body["stringData"]])
            .filter_map(Value::as_object);
        let texts = data
            .flat_map(|data| data.values())
            .filter_map(Value::as_str);
        texts
            .filter(|text| text.len() >= SHORTEST_SECRET)
            .for_each(|text| cx.conceal(text));
        let document = |Manifest { source, body, .. }: &Manifest| {
            format!("---\n# Source: {source}\n{}", yaml::to_string(body))
        };
        Ok(RenderedOutputs {
            manifest: release.manifests.iter().map(document).collect(),
        })
    }
}
