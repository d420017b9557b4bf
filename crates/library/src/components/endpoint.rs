//! The components `network.l3-endpoint.v1`, `network.l4-endpoint.v1` and `network.l7-endpoint.v1`.

use std::marker::PhantomData;

use lodestate_model::{
    Context, Error, Meta, NoInputs, Result, Unit,
    network::{Endpoint, L3, L4, L4Endpoint, L7, L7Endpoint, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub(crate) struct EndpointUnit<E>(PhantomData<E>);

pub(crate) trait Level:
    Into<Endpoint>
    + TryFrom<Endpoint, Error: ToString>
    + Serialize
    + DeserializeOwned
    + JsonSchema
    + 'static
{
    const META: Meta;
}

impl Level for Endpoint {
    const META: Meta = Meta::new(
        L3,
        "Host",
        "Names a host outside the project, for wiring to other instances.",
    );
}

impl Level for L4Endpoint {
    const META: Meta = Meta::new(
        L4,
        "Host and port",
        "Names a TCP or UDP port outside the project, for wiring to other instances.",
    );
}

impl Level for L7Endpoint {
    const META: Meta = Meta::new(
        L7,
        "URL",
        "Names a URL outside the project, for wiring to other instances.",
    );
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args<E> {
    /// The endpoint, usually as text.
    endpoint: E,
    /// From where it can be reached. Default: `external` for a private address, else `public`.
    visibility: Option<Visibility>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs<E> {
    /// The endpoint.
    endpoint: E,
}

impl<E: Level> Unit for EndpointUnit<E> {
    const META: Meta = E::META.shown("Network", "globe");
    type Args = Args<E>;
    type Inputs = NoInputs;
    type Outputs = Outputs<E>;

    fn run(_: &mut Context<'_>, args: Args<E>, _: NoInputs) -> Result<Outputs<E>> {
        let mut endpoint: Endpoint = args.endpoint.into();
        endpoint.visibility = args.visibility.unwrap_or(endpoint.visibility);
        let endpoint =
            E::try_from(endpoint).map_err(|error| Error::new(error.to_string()).at("endpoint"))?;
        Ok(Outputs { endpoint })
    }
}
