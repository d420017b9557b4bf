//! The component `k8s.service.v1`.

use lodestate_model::{Context, Error, Meta, Result, Unit, network::L4Endpoint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Service, ServiceArgs};
use crate::{Kind, Placement, Usage, native::natives_last, object::ObjectInputs};

pub(crate) struct ServiceUnit;

#[derive(Deserialize, JsonSchema)]
#[schemars(transform = natives_last)]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    placement: Placement,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    service: ServiceArgs,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The Service.
    service: Service,
    /// Every way to reach each of its ports.
    endpoints: Vec<L4Endpoint>,
}

impl Unit for ServiceUnit {
    const META: Meta = Meta::new(
        "k8s.service.v1",
        "Service",
        "Creates, patches or reads a Service, and works out the endpoints of each of its ports.",
    )
    .shown("Kubernetes", "network");
    type Args = Args;
    type Inputs = ObjectInputs<Service>;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Self::Inputs) -> Result<Outputs> {
        let slot = inputs.slot(cx, Kind::SERVICE, &args.placement)?;
        slot.refuse_unused(!args.service.is_empty())?;
        let native = &args.service.native.values;
        let portless = native.contains_key("externalName")
            || native.get("clusterIP").is_some_and(|ip| ip == "None");
        if slot.usage() == Usage::Create && !portless && !args.service.has_ports() {
            return Err(Error::new(
                "a Service needs `port` or `ports`, unless it is headless or an ExternalName",
            ));
        }
        let service = Service::declare(cx, &slot, &args.service)?;
        service.advertise(cx);
        Ok(Outputs {
            endpoints: service.endpoints.clone(),
            service,
        })
    }
}
