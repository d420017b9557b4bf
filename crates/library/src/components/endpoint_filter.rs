//! The component `network.endpoint-filter.v1`.

use lodestate_model::{
    Context, Meta, Result, Unit,
    network::{self, Endpoint, HostType, L4Endpoint, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) struct EndpointFilter;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Args {
    /// The visibilities to keep. Default: the most visible class that is present.
    endpoint_filter: Vec<Visibility>,
    /// The host types to keep. Default: all.
    types: Vec<HostType>,
    /// Endpoints to choose among, before those of the input.
    endpoints: Vec<Endpoint>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Inputs {
    /// The endpoints to choose among.
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outputs {
    /// The endpoints that were kept.
    endpoints: Vec<Endpoint>,
    /// The endpoints that pass and have a port.
    l4_endpoints: Vec<L4Endpoint>,
}

impl Unit for EndpointFilter {
    const META: Meta = Meta::new(
        "network.endpoint-filter.v1",
        "Endpoint filter",
        "Keeps the endpoints of some visibilities and host types.",
    )
    .shown("Network", "funnel");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(_: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let all = [args.endpoints, inputs.endpoints].concat();
        let endpoints =
            network::distinct(network::filter(&all, &args.endpoint_filter, &args.types));
        let l4_endpoints = endpoints
            .iter()
            .filter_map(|endpoint| endpoint.clone().try_into().ok())
            .collect();
        Ok(Outputs {
            endpoints,
            l4_endpoints,
        })
    }
}
