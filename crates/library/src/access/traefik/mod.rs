//! The component `k8s.apps.traefik.v1`.

mod flags;
mod guards;
mod in_use;
mod labels;
mod layout;
mod rollout;
pub(super) mod routes;
mod values;

use lodestate_model::{
    Context, Error, Meta, Result, Unit,
    chart::Chart,
    json::{items, text},
    names,
    network::{Endpoint, Protocol, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Gateway, Preset, crds,
    gateway::{self, PublicArgs},
};
use crate::{ChartRelease, Cluster, Namespace, Service, Slot};

pub(super) struct Traefik;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Args {
    /// Whether it is reached from outside the cluster: on node ports or through a load
    /// balancer, by the cluster's quirk `externalServiceType`.
    #[serde(default)]
    external: bool,
    /// How many pods it has. Default: one on each node if it is reached on node ports, else 1.
    replicas: Option<u32>,
    /// Its ports for TCP, UDP and TLS routes, besides those for HTTP and HTTPS.
    #[serde(default)]
    ports: Vec<ExtraPort>,
    /// The name of its GatewayClass. Default: the instance's.
    class_name: Option<String>,
    /// Whether it serves Ingresses too, under an IngressClass that is not the default.
    /// Default: no, but it does not stop while any is served.
    ingresses: Option<bool>,
    /// Whether it follows ExternalName Services. Default: if a route of the project needs
    /// that, and it does not stop while another does.
    external_names: Option<bool>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    public: PublicArgs,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    preset: Preset,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ExtraPort {
    /// The port that Traefik listens on. It does not run as root, so prefer one above 1023.
    #[schemars(range(min = 1))]
    port: u16,
    /// Its protocol. Default: TCP.
    #[serde(default)]
    protocol: Protocol,
    /// Its number on the Service, such as 53. Default: `port`.
    service_port: Option<u16>,
    /// Its number on the nodes. Default: a free one.
    node_port: Option<u16>,
    /// The entry point's name. Default: as in `tcp-9000`.
    #[schemars(length(max = 15))]
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// A cluster with the CRDs of the Gateway API.
    k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Outputs {
    /// Its gateway, for an access point.
    gateway: Gateway,
    /// Its Service, unless the values switch that off.
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Service>,
    /// Where the gateway is reached.
    endpoints: Vec<Endpoint>,
}

impl Unit for Traefik {
    const META: Meta = Meta::new(
        "k8s.apps.traefik.v1",
        "Traefik",
        "Installs Traefik from its chart, 40.2.0, and gives it a Gateway.",
    )
    .shown("Access", "traffic-cone");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, mut args: Args, inputs: Inputs) -> Result<Outputs> {
        let cluster = &inputs.k8s_cluster;
        let kind = crds::served(cx, cluster, "Gateway")?;
        let name = names::shorten(&cx.name(), names::LABEL_LIMIT);
        let class = args.class_name.clone().unwrap_or_else(|| name.clone());
        let values = values::of(cx, cluster, &args, &class)?;
        let chart = Chart::remote("https://traefik.github.io/charts", "traefik", "40.2.0");
        let preset = std::mem::take(&mut args.preset);
        let mut release = preset.render(cx, cluster, inputs.namespace.as_ref(), chart, values)?;
        require_kinds(cx, cluster, &release)?;
        let slot = Slot::new(cluster, kind, Some(&release.namespace), &name);
        let is_asked = !cx
            .shared(&gateway::topic(slot.resource(), routes::EXTERNAL_NAMES))
            .is_empty();
        if is_asked && args.external_names.is_none() {
            flags::switch_on(&mut release, flags::EXTERNAL_NAMES);
        }
        rollout::prepare_pods(&mut release, cluster);
        let services: Vec<_> = release
            .declare(cx, cluster)?
            .services
            .into_values()
            .collect();
        rollout::narrow_services(cx, cluster, &release);
        cx.surface().notes = None;

        let service = services
            .iter()
            .find(|service| layout::exposing(service, "websecure").is_some());
        let mut layout = layout::of(&release, &services, service)?;
        if args.external
            && layout
                .endpoints
                .iter()
                .all(|endpoint| endpoint.visibility == Visibility::Internal)
            && let Err(reason) = cluster.node_endpoints()
        {
            cx.warn(format!(
                "Traefik has no known address outside the cluster, because {reason}"
            ));
        }
        in_use::check(cx, &slot, &args, &release, (&class, &layout))?;
        args.public.apply(&mut layout);
        let fields = layout.fields(&class, json!({}))?;
        let gateway = layout.declare(cx, &slot, &class, fields)?;
        Ok(Outputs {
            endpoints: gateway.endpoints.clone(),
            gateway,
            service: service.cloned(),
        })
    }
}

/// Traefik waits for these kinds before it serves any route, and looks healthy meanwhile.
fn require_kinds(cx: &mut Context<'_>, cluster: &Cluster, release: &ChartRelease) -> Result<()> {
    let templates = release
        .manifests
        .iter()
        .map(|it| &it.body["spec"]["template"]);
    let mut containers = templates.flat_map(|it| items(&it["spec"]["containers"]));
    let is_3_6 = containers.any(|it| {
        [":v3.6", ":3.6"]
            .iter()
            .any(|tag| text(&it["image"]).contains(tag))
    });
    for kind in ["BackendTLSPolicy", "TLSRoute"]
        .into_iter()
        .take(if is_3_6 { 1 } else { 2 })
    {
        let versions = cx.api_versions(&cluster.target(), crds::GROUP, kind)?;
        if versions.is_some_and(|versions| !versions.contains("v1")) {
            return Err(Error::new(format!(
                "Traefik would serve no route, since cluster `{}` does not serve {kind} as v1: use the Gateway API \
                 v1.5 or later. With v1.4, set the value `image.tag` to a Traefik 3.6",
                cluster.name
            )));
        }
    }
    Ok(())
}
