//! The component `k8s.ingress-controller.v1`.

use std::collections::BTreeMap;

use lodestate_model::{
    Context, ImplRef, Meta, Result, Unit,
    network::{Endpoint, Protocol},
    question::{List, Listed},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::routes::{CLASS_ANNOTATION, NAME, Settings};
use crate::{
    Cluster, Kind, Slot, Usage,
    access::{Gateway, GatewayFeatures, GatewayPort, gateway::HTTP_LISTENER},
};

const CLASS: Kind = Kind::new("networking.k8s.io/v1", "IngressClass");

pub(in crate::access) struct IngressController;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::access) struct Args {
    /// The controller's IngressClass.
    class_name: String,
    /// Where the controller is reached. Default: the addresses that it gives each Ingress.
    #[serde(default)]
    endpoints: Vec<Endpoint>,
    /// The annotations of every Ingress. A route's own `metadata` wins.
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    /// Whether a route is ready only once the controller has given its Ingress an address.
    /// Default: yes, unless there are `endpoints`.
    wait_for_address: Option<bool>,
    /// The port that clients use for plain HTTP. Default: 80.
    #[schemars(range(min = 1))]
    public_http_port: Option<u16>,
    /// The port that clients use for HTTPS. Default: 443.
    #[schemars(range(min = 1))]
    public_https_port: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::access) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::access) struct Outputs {
    /// The gateway, for an access point.
    gateway: Gateway,
}

impl Unit for IngressController {
    const META: Meta = Meta::new(
        "k8s.ingress-controller.v1",
        "Ingress controller",
        "Stands for an Ingress controller that is installed already. HTTP routes through it become Ingresses.",
    )
    .shown("Access", "door-open");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let cluster = &inputs.k8s_cluster;
        let name = &args.class_name;
        CLASS.check(name).map_err(|error| error.at("className"))?;
        let question = List::new(&cluster.target(), CLASS.api_version, CLASS.name, None);
        let found = cx.ask(&question.named(name))?;
        let is_absent = matches!(found, Listed::Items(classes) if classes.is_empty());
        // The engine then reports it, unless another instance is about to make it.
        let is_missing = is_absent && !args.annotations.contains_key(CLASS_ANNOTATION);
        let usage = if is_missing { Usage::Get } else { Usage::Wrap };
        let settings = Settings {
            awaits_address: args.wait_for_address.unwrap_or(args.endpoints.is_empty()),
            annotations: args.annotations,
        };
        let port = |usual, public_port| GatewayPort {
            public_port,
            ..GatewayPort::new(usual, Protocol::Tcp)
        };
        let gateway = Gateway {
            resource: Slot::new(cluster, CLASS, None, name)
                .using(usage)
                .declare(cx, json!({}))?,
            k8s_cluster: cluster.clone(),
            endpoints: args.endpoints,
            http_listener: HTTP_LISTENER.to_owned(),
            http: port(80, args.public_http_port),
            https: port(443, args.public_https_port),
            ports: Vec::new(),
            fixed_ports: true,
            class_name: args.class_name,
            features: GatewayFeatures::default(),
            impl_ref: ImplRef {
                name: NAME.to_owned(),
                data: json!(settings),
            },
        };
        Ok(Outputs { gateway })
    }
}
