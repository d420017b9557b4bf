//! The gateway entity: a Gateway that routes share, and how its ports look from outside.

use lodestate_model::{
    Context, Error, ImplRef, Result, entity,
    network::{Endpoint, L3, Protocol, Subnet},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Listener, ListenerProtocol, crds::GROUP};
use crate::{
    Cluster, Resource, Slot, merge,
    object::{NAMESPACED, RESOURCE},
};

/// Holds the [`Layout`], for projects that share the Gateway and know nothing of its controller.
const LAYOUT: &str = "lodestate.dev/gateway";
pub(super) const HTTP_LISTENER: &str = "http";

/// A Gateway that routes add their listeners to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("common.gateway.v1", "#f57f17")
    .extends(&["k8s.gateway.v1", NAMESPACED, RESOURCE])
    .includes("endpoints", &[L3]))]
#[non_exhaustive]
pub struct Gateway {
    /// The object.
    #[serde(flatten)]
    pub resource: Resource,
    /// Its cluster.
    pub k8s_cluster: Cluster,
    /// Where it is reached.
    pub endpoints: Vec<Endpoint>,
    /// The name of its permanent HTTP listener.
    pub http_listener: String,
    /// Its port for plain HTTP.
    pub http: GatewayPort,
    /// Its port for HTTPS.
    pub https: GatewayPort,
    /// Its other known ports.
    pub ports: Vec<GatewayPort>,
    /// Whether its controller listens on no port but these.
    pub fixed_ports: bool,
    /// The name of its GatewayClass.
    #[serde(default)]
    pub class_name: String,
    /// What its controller is set up for.
    #[serde(default)]
    pub features: GatewayFeatures,
    /// Who turns routes into objects.
    pub impl_ref: ImplRef,
}

/// What a gateway's controller is set up for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct GatewayFeatures {
    /// Whether connections reach it with the address that they came from.
    pub sees_clients: bool,
    /// The proxies whose `X-Forwarded-For` it believes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trusted_proxies: Vec<Subnet>,
    /// Whether it is known not to follow ExternalName Services.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuses_external_names: bool,
}

/// One port of a gateway, under each of its numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GatewayPort {
    /// The number that listeners use.
    #[schemars(range(min = 1))]
    pub port: u16,
    /// Its protocol. Default: TCP.
    #[serde(default)]
    pub protocol: Protocol,
    /// Its number on the controller's Service, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_port: Option<u16>,
    /// The number that clients use, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub public_port: Option<u16>,
    /// The controller's name for it, such as Traefik's entry point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl GatewayPort {
    /// A port that has one number everywhere.
    pub fn new(port: u16, protocol: Protocol) -> Self {
        Self {
            port,
            protocol,
            service_port: None,
            public_port: None,
            name: None,
        }
    }

    /// The number that clients use.
    pub fn public(&self) -> u16 {
        self.public_port.or(self.service_port).unwrap_or(self.port)
    }
}

/// What a Gateway object does not say about itself.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Layout {
    pub(super) router: String,
    pub(super) http: GatewayPort,
    pub(super) https: GatewayPort,
    pub(super) ports: Vec<GatewayPort>,
    pub(super) fixed_ports: bool,
    #[serde(default)]
    pub(super) features: GatewayFeatures,
    /// None where the Gateway's status tells.
    pub(super) endpoints: Vec<Endpoint>,
}

impl Layout {
    pub(super) fn of(live: &Value) -> Option<Self> {
        serde_json::from_str(live["metadata"]["annotations"][LAYOUT].as_str()?).ok()
    }

    /// The fields of a Gateway with this layout, whose one listener serves plain HTTP for
    /// every route.
    pub(super) fn fields(&self, class: &str, spec: Value) -> Result<Value> {
        let listener = Listener::permanent(HTTP_LISTENER, self.http.port).manifest();
        let mut fields = json!({
            "metadata": {"annotations": {LAYOUT: serde_json::to_string(self)?}},
            "spec": {"gatewayClassName": class, "listeners": [listener]},
        });
        merge(&mut fields["spec"], spec);
        Ok(fields)
    }

    /// Declares the Gateway in `slot` with `fields`, and gives its entity.
    pub(super) fn declare(
        self,
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        class: &str,
        fields: Value,
    ) -> Result<Gateway> {
        let Self {
            router,
            http,
            https,
            ports,
            fixed_ports,
            features,
            endpoints,
        } = self;
        Ok(Gateway {
            resource: slot.declare(cx, fields)?,
            k8s_cluster: slot.cluster().clone(),
            http_listener: HTTP_LISTENER.to_owned(),
            impl_ref: ImplRef {
                name: router,
                data: Value::Null,
            },
            endpoints,
            http,
            https,
            ports,
            fixed_ports,
            class_name: class.to_owned(),
            features,
        })
    }
}

impl Gateway {
    /// A route's reference to one of its listeners.
    pub fn parent(&self, listener: &str) -> Value {
        let namespace = self.resource.namespace();
        let name = self.resource.name();
        json!({"group": GROUP, "kind": "Gateway", "namespace": namespace, "name": name, "sectionName": listener})
    }

    /// The port that has `number` as its listeners' number, or else on the Service or in public.
    pub(super) fn port(&self, protocol: ListenerProtocol, number: u16) -> Result<GatewayPort> {
        let transport = protocol.transport();
        let all = || [&self.http, &self.https].into_iter().chain(&self.ports);
        let known = || all().filter(|port| port.protocol == transport);
        let aliased =
            || known().find(|port| port.service_port == Some(number) || port.public() == number);
        match known().find(|port| port.port == number).or_else(aliased) {
            Some(port) => Ok(port.clone()),
            None if !self.fixed_ports => Ok(GatewayPort::new(number, transport)),
            None => {
                let given: Vec<_> = all()
                    .map(|port| format!("{}/{}", port.port, port.protocol.native()))
                    .collect();
                Err(Error::new(format!(
                    "{} was not given the port {number}/{native}, only {}: add `{{port: {number}, protocol: \
                     {native}}}` to the `ports` of its instance",
                    self.resource,
                    given.join(", "),
                    native = transport.native(),
                )))
            }
        }
    }

    /// The topic under which the routes of a project tell one another `what` they want of it.
    pub(super) fn topic(&self, what: &str) -> String {
        topic(&self.resource, what)
    }
}

/// [`Gateway::topic`], for a Gateway that has no entity yet.
pub(super) fn topic(gateway: &Resource, what: &str) -> String {
    format!(
        "{what}/{}/{}/{}",
        gateway.cluster_id,
        gateway.namespace(),
        gateway.name()
    )
}

impl AsRef<Resource> for Gateway {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

/// How clients reach a gateway.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct PublicArgs {
    /// The port that clients use for plain HTTP, where it differs, as behind NAT.
    #[schemars(range(min = 1))]
    public_http_port: Option<u16>,
    /// The port that clients use for HTTPS, where it differs. Redirects and printed URLs name it.
    #[schemars(range(min = 1))]
    public_https_port: Option<u16>,
    /// Where the gateway is reached, in place of the addresses that it reports.
    endpoints: Vec<Endpoint>,
    /// The ranges of the proxies in front of it. Their `X-Forwarded-For` tells `allowFrom`
    /// who the client is.
    pub(super) trusted_proxies: Vec<Subnet>,
}

impl PublicArgs {
    pub(super) fn apply(self, layout: &mut Layout) {
        layout.http.public_port = self.public_http_port.or(layout.http.public_port);
        layout.https.public_port = self.public_https_port.or(layout.https.public_port);
        if !self.trusted_proxies.is_empty() {
            layout.features.trusted_proxies = self.trusted_proxies;
        }
        if !self.endpoints.is_empty() {
            layout.endpoints = self.endpoints;
        }
    }
}
