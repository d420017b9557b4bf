//! The component `k8s.cert-manager.v1`.

use lodestate_model::{Context, Meta, Result, Unit, chart::Chart};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::acme::namespace_topic;
use crate::{Cluster, Namespace, access::Preset};

pub(super) struct CertManager;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Args {
    /// Whether it can solve HTTP-01 challenges through a Gateway. The Gateway API's CRDs
    /// must come first.
    #[serde(default)]
    enable_gateway_api: bool,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    preset: Preset,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outputs {
    /// The cluster. Wiring it to an issuer orders that after cert-manager.
    k8s_cluster: Cluster,
}

impl Unit for CertManager {
    const META: Meta = Meta::new(
        "k8s.cert-manager.v1",
        "cert-manager",
        "Installs cert-manager and its CRDs from its chart, v1.21.1.",
    )
    .shown("TLS", "shield-plus");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let cluster = inputs.k8s_cluster;
        let mut values = json!({"crds": {"enabled": true}});
        if args.enable_gateway_api {
            // Unlike its newer spelling `gatewayAPI.enabled`, this one works in older charts too.
            values["config"] = json!({"enableGatewayAPI": true});
        }
        let chart = Chart::remote("oci://quay.io/jetstack/charts", "cert-manager", "v1.21.1");
        let release = args
            .preset
            .render(cx, &cluster, inputs.namespace.as_ref(), chart, values)?;
        cx.share(
            &namespace_topic(&cluster),
            release.namespace.as_str().into(),
        );
        release.declare(cx, &cluster)?;
        // The chart's notes say to make an issuer by hand.
        cx.surface().notes = None;
        Ok(Outputs {
            k8s_cluster: cluster,
        })
    }
}
