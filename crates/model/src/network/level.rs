//! Endpoints that are known to have a port, or an application protocol.

use std::{borrow::Cow, fmt, ops::Deref, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Endpoint, L3, L4, L7, Protocol, endpoint::schema};
use crate::{Error, Result, entity};

/// An endpoint with a port: the entity `network.l4-endpoint.v1`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct L4Endpoint(Endpoint);

/// An endpoint with a port and an application protocol: the entity `network.l7-endpoint.v1`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct L7Endpoint(Endpoint);

impl Endpoint {
    /// The same host on this port.
    pub fn with_port(self, port: u16, protocol: Protocol) -> L4Endpoint {
        L4Endpoint(Self {
            port: Some(port),
            protocol,
            ..self.without_port()
        })
    }
}

impl TryFrom<Endpoint> for L4Endpoint {
    type Error = Error;

    fn try_from(endpoint: Endpoint) -> Result<Self> {
        if endpoint.port.is_none() {
            let example = endpoint.clone().with_port(80, Protocol::Tcp);
            return Err(Error::new(format!(
                "the endpoint `{endpoint}` needs a port, as in `{example}`"
            )));
        }
        Ok(Self(endpoint))
    }
}

impl TryFrom<Endpoint> for L7Endpoint {
    type Error = Error;

    fn try_from(endpoint: Endpoint) -> Result<Self> {
        if endpoint.port.is_none() || endpoint.app_protocol.is_none() {
            let message =
                format!("the endpoint `{endpoint}` needs a scheme, as in `https://host/path`");
            return Err(Error::new(message));
        }
        Ok(Self(endpoint))
    }
}

macro_rules! level {
    ($level:ident, $entity:expr, $description:literal, $required:expr) => {
        impl $level {
            /// Its port.
            pub fn port(&self) -> u16 {
                self.0.port.unwrap_or_default()
            }
        }

        impl Deref for $level {
            type Target = Endpoint;

            fn deref(&self) -> &Endpoint {
                &self.0
            }
        }

        impl AsRef<Endpoint> for $level {
            fn as_ref(&self) -> &Endpoint {
                &self.0
            }
        }

        impl From<$level> for Endpoint {
            fn from(endpoint: $level) -> Self {
                endpoint.0
            }
        }

        impl FromStr for $level {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                text.parse::<Endpoint>()?.try_into()
            }
        }

        impl fmt::Display for $level {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        impl<'de> Deserialize<'de> for $level {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Endpoint::deserialize(deserializer)?
                    .try_into()
                    .map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $level {
            fn schema_name() -> Cow<'static, str> {
                stringify!($level).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                schema(generator, $entity, $description, $required)
            }
        }
    };
}

level!(
    L4Endpoint,
    entity(L4, "#2196f3").extends(&[L3]),
    "A host and a port. As text: `host:80`, `[::1]:80`, `udp://host:53` or a URL.",
    &["host", "port"]
);
level!(
    L7Endpoint,
    entity(L7, "#ff9800").extends(&[L4, L3]),
    "A host, a port and what is spoken there. As text: a URL, such as `https://host/path`.",
    &["host", "port", "appProtocol"]
);
