//! The component `common.route.v1`.

use lodestate_model::{Context, Error, Meta, Result, Unit, network::L4Endpoint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AccessPoint, RouteArgs, Upstream};
use crate::{Namespace, Service};

pub(super) struct RouteUnit;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    route: RouteArgs,
    /// Where it leads, such as `10.0.0.7:8080` or `https://legacy.example.com`, before
    /// the wired endpoints.
    #[serde(default)]
    endpoints: Vec<L4Endpoint>,
    /// The namespace of a route to bare endpoints; one to a Service is beside it.
    /// Default: the project's, else one named as the instance.
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The access point that it goes through.
    access_point: AccessPoint,
    /// The Service that it leads to, in the gateway's cluster.
    service: Option<Service>,
    /// The endpoints that it leads to, in place of a Service.
    #[serde(default)]
    endpoints: Vec<L4Endpoint>,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Outputs {
    /// Where it is reached. Wildcards are left out.
    endpoints: Vec<L4Endpoint>,
    /// Its first URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl Unit for RouteUnit {
    const META: Meta = Meta::new(
        "common.route.v1",
        "Route",
        "Leads HTTP, TCP, UDP or TLS through an access point to a Service, or to endpoints anywhere.",
    )
    .shown("Access", "route");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let point = &inputs.access_point;
        let name = cx.name();
        let bare = [args.endpoints, inputs.endpoints].concat();
        let endpoints = match &inputs.service {
            Some(_) if !bare.is_empty() => {
                return Err(
                    Error::new("a route leads to `service` or to `endpoints`: remove one")
                        .at("inputs.service"),
                );
            }
            Some(service)
                if args
                    .namespace
                    .as_ref()
                    .is_some_and(|given| given != service.namespace()) =>
            {
                let message = format!(
                    "a route is in the namespace of its {}: remove `namespace`",
                    service.resource
                );
                return Err(Error::new(message).at("namespace"));
            }
            Some(service) => point.route(
                cx,
                &args.route,
                service.namespace(),
                &name,
                Upstream::Service(service),
            )?,
            None => {
                let cluster = &point.gateway.k8s_cluster;
                let namespace = Namespace::resolve(
                    cx,
                    cluster,
                    args.namespace.as_deref(),
                    inputs.namespace.as_ref(),
                )?;
                point.route(
                    cx,
                    &args.route,
                    namespace.name(),
                    &name,
                    Upstream::Endpoints(&bare),
                )?
            }
        };
        Ok(Outputs {
            endpoints,
            url: cx.surface().urls.first().cloned(),
        })
    }
}
