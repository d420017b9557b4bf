//! The endpoint, and its form as JSON.

use std::{borrow::Cow, fmt, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema, transform::Transform};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value, json};

use super::{Host, HostType, is_private};
use crate::{EntityType, Error, Result, entity};

/// From where an endpoint can be reached.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Visibility {
    /// From inside its cluster.
    Internal,
    /// From outside the cluster, but not from the internet.
    External,
    /// From the internet.
    Public,
}

/// A transport protocol. It is read in either case, and printed in lower case.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// TCP.
    #[default]
    #[serde(alias = "TCP")]
    Tcp,
    /// UDP.
    #[serde(alias = "UDP")]
    Udp,
    /// SCTP, which a Service's port may use.
    #[serde(alias = "SCTP")]
    Sctp,
}

impl Protocol {
    /// Its name in Kubernetes objects.
    pub fn native(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.native().to_ascii_lowercase())
    }
}

impl JsonSchema for Protocol {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Protocol".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": ["tcp", "udp", "sctp", "TCP", "UDP", "SCTP"]})
    }
}

/// A host, and as much as is known of what listens there: the entity `network.l3-endpoint.v1`.
///
/// It keeps the port and path of a higher level. [`super::L4Endpoint`] and
/// [`super::L7Endpoint`] promise that they are there. All three are read from text as
/// well as from objects.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Endpoint {
    /// Its name or address.
    pub host: Host,
    /// Its port, from level 4 up.
    pub port: Option<u16>,
    /// The protocol of its port.
    pub protocol: Protocol,
    /// What is spoken there, such as `https`, at level 7.
    pub app_protocol: Option<String>,
    /// The path with its leading slash, at level 7.
    pub path: Option<String>,
    /// From where it can be reached.
    pub visibility: Visibility,
    /// What else is known, such as the Service that it belongs to.
    pub metadata: Arc<Map<String, Value>>,
}

impl Endpoint {
    /// A bare host: external if it is a private address, else public.
    pub fn new(host: impl Into<Host>) -> Self {
        let host = host.into();
        let private = host.address().is_some_and(is_private);
        Self {
            host,
            port: None,
            protocol: Protocol::Tcp,
            app_protocol: None,
            path: None,
            visibility: if private {
                Visibility::External
            } else {
                Visibility::Public
            },
            metadata: Arc::default(),
        }
    }

    /// The same endpoint with another visibility.
    #[must_use]
    pub fn visible(self, visibility: Visibility) -> Self {
        Self { visibility, ..self }
    }

    /// The same host, with no port or path.
    #[must_use]
    pub fn without_port(self) -> Self {
        Self {
            port: None,
            protocol: Protocol::Tcp,
            app_protocol: None,
            path: None,
            ..self
        }
    }
}

impl AsRef<Endpoint> for Endpoint {
    fn as_ref(&self) -> &Self {
        self
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Fields {
    /// How the host is named. It follows from `host`.
    r#type: Option<HostType>,
    /// The host name or IP address.
    host: String,
    /// The port.
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    /// The port's protocol. Default: `tcp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<Protocol>,
    /// What is spoken there, such as `https`.
    #[serde(skip_serializing_if = "Option::is_none")]
    app_protocol: Option<String>,
    /// The path, with its leading slash.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    /// From where it can be reached. Default: `external` for a private address, else `public`.
    visibility: Option<Visibility>,
    /// What else is known. An endpoint of a Service names it under `k8s.service`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    metadata: Arc<Map<String, Value>>,
}

impl Fields {
    fn into_endpoint(self) -> Result<Endpoint> {
        let bare = Endpoint::new(self.host.parse::<Host>()?);
        if self.port == Some(0) || (self.port.is_none() && self.app_protocol.is_some()) {
            return Err(Error::new(format!(
                "the endpoint `{}` needs a port from 1 to 65535",
                self.host
            )));
        }
        Ok(Endpoint {
            port: self.port,
            protocol: self.protocol.unwrap_or_default(),
            app_protocol: self.app_protocol,
            path: self.path.map(|path| {
                if path.starts_with('/') {
                    path
                } else {
                    format!("/{path}")
                }
            }),
            visibility: self.visibility.unwrap_or(bare.visibility),
            metadata: self.metadata,
            host: bare.host,
        })
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = Fields {
            r#type: Some(self.host.host_type()),
            host: self.host.to_string(),
            port: self.port,
            protocol: self.port.map(|_| self.protocol),
            app_protocol: self.app_protocol.clone(),
            path: self.path.clone(),
            visibility: Some(self.visibility),
            metadata: Arc::clone(&self.metadata),
        };
        fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrFields)
    }
}

struct TextOrFields;

impl<'de> de::Visitor<'de> for TextOrFields {
    type Value = Endpoint;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an endpoint, such as `host`, `host:80` or `https://host/path`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Endpoint, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Endpoint, A::Error> {
        let fields = Fields::deserialize(de::value::MapAccessDeserializer::new(map))?;
        fields.into_endpoint().map_err(de::Error::custom)
    }
}

impl JsonSchema for Endpoint {
    fn schema_name() -> Cow<'static, str> {
        "L3Endpoint".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let description =
            "A host. As text: `host`, `10.0.0.1` or `::1`, or any endpoint of a higher level.";
        schema(
            generator,
            entity(super::L3, "#4caf50"),
            description,
            &["host"],
        )
    }
}

/// One schema for text and object, rather than a choice of two, so that references into
/// it are checked.
pub(super) fn schema(
    generator: &mut SchemaGenerator,
    mut entity: EntityType,
    description: &str,
    required: &[&str],
) -> Schema {
    let mut schema = Fields::json_schema(generator);
    schema.insert("type".to_owned(), json!(["string", "object"]));
    schema.insert("description".to_owned(), description.into());
    schema.insert("required".to_owned(), json!(required));
    entity.transform(&mut schema);
    schema
}
