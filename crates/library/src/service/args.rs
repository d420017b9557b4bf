//! From `service` args to a Service's spec.

use k8s_openapi::api::core::v1 as core;
use lodestate_model::{Context, Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Service;
use crate::{
    Cluster, Fields, Metadata, Port, Slot, Usage, merge,
    native::{items, joined, lean, natives_last, protocol},
};

/// A native Service spec, with a few conveniences.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(transform = natives_last)]
#[non_exhaustive]
pub struct ServiceArgs {
    /// The native fields of the spec.
    #[serde(flatten)]
    pub native: Fields<core::ServiceSpec>,
    /// Whether it is reached from outside the cluster. Unless `type` is given, that makes
    /// it a NodePort or a LoadBalancer, by the cluster's quirk `externalServiceType`.
    pub external: Option<bool>,
    /// A port: a number, or a native Service port.
    pub port: Option<Port<core::ServicePort>>,
    /// More ports. Those that need a name get one, such as `tcp-80`.
    #[serde(default)]
    pub ports: Vec<Port<core::ServicePort>>,
    /// The Service's labels and annotations.
    pub metadata: Option<Metadata>,
}

impl ServiceArgs {
    /// Whether they name any port.
    pub(crate) fn has_ports(&self) -> bool {
        self.port.is_some() || !self.ports.is_empty()
    }

    /// Whoever writes a selector may mean other pods than a workload's.
    pub(crate) fn has_selector(&self) -> bool {
        self.native.values.contains_key("selector")
    }

    /// Whether they open it to more than the cluster's pods.
    pub(crate) fn is_exposed(&self) -> bool {
        let r#type = self.native.values.get("type");
        r#type.map_or(self.external == Some(true), |it| {
            it == "NodePort" || it == "LoadBalancer"
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.has_ports() && self.external.is_none() && self.native.values.is_empty()
    }

    /// Lays these args over a Service's manifest. Ports are merged by number and
    /// protocol, so the manifest keeps those that the args do not name.
    pub(crate) fn apply(&self, cluster: &Cluster, manifest: &mut Value) -> Result<()> {
        let mut spec = self.native.to_value();
        let external = self.external == Some(true);
        if spec["type"].is_null() {
            match self.external {
                Some(true) => {
                    spec["type"] = json!(cluster.quirks.external_service_type.unwrap_or_default())
                }
                _ if spec["externalName"].is_string() => spec["type"] = "ExternalName".into(),
                Some(false) => spec["type"] = "ClusterIP".into(),
                None => {}
            }
        }
        if external && cluster.quirks.bind_external_ips && spec["externalIPs"].is_null() {
            if cluster.external_ips.is_empty() {
                return Err(cluster.no_address().at("external"));
            }
            spec["externalIPs"] = json!(cluster.external_ips);
        }
        if self.has_ports() {
            spec["ports"] = self.native_ports()?.into();
        }
        merge(
            manifest,
            lean(json!({"metadata": self.metadata, "spec": spec})),
        );
        if let Some(Value::Object(spec)) = manifest.get_mut("spec") {
            if let Some(Value::Array(ports)) = spec.get_mut("ports") {
                name_ports(ports);
            }
            drop_foreign_fields(spec, self);
        }
        Ok(())
    }

    pub(crate) fn native_ports(&self) -> Result<Vec<Value>> {
        let mut ports: Vec<Value> = Vec::new();
        for (path, port) in joined("port", &self.port, &self.ports) {
            let port = port.native("port").map_err(|error| error.at(&path))?;
            if ports
                .iter()
                .any(|other| other["port"] == port["port"] && protocol(other) == protocol(&port))
            {
                let message = format!("port {}/{} is listed twice", port["port"], protocol(&port));
                return Err(Error::new(message).at(&path));
            }
            ports.push(port);
        }
        Ok(ports)
    }
}

/// Kubernetes wants a name on each port as soon as there are two.
fn name_ports(ports: &mut [Value]) {
    let several = ports.len() > 1;
    for port in ports
        .iter_mut()
        .filter(|port| several && port.is_object() && port["name"].is_null())
    {
        port["name"] = format!("{}-{}", protocol(port).to_lowercase(), port["port"]).into();
    }
}

/// Drops what a manifest, such as a chart's, set for a type that the args have since
/// changed, and that the server would refuse.
fn drop_foreign_fields(spec: &mut serde_json::Map<String, Value>, args: &ServiceArgs) {
    const BALANCER: [&str; 4] = [
        "loadBalancerClass",
        "loadBalancerSourceRanges",
        "allocateLoadBalancerNodePorts",
        "healthCheckNodePort",
    ];
    let Some(r#type) = spec.get("type").and_then(Value::as_str) else {
        return;
    };
    let balanced = r#type == "LoadBalancer";
    let inside = r#type == "ClusterIP";
    let unreachable = inside
        && spec
            .get("externalIPs")
            .is_none_or(|addresses| items(addresses).is_empty());
    spec.retain(|field, _| {
        args.native.values.contains_key(field)
            || !((!balanced && BALANCER.contains(&field.as_str()))
                || (unreachable && field == "externalTrafficPolicy"))
    });
    if let Some(Value::Array(ports)) = spec
        .get_mut("ports")
        .filter(|_| inside && !args.has_ports())
    {
        for port in ports.iter_mut().filter_map(Value::as_object_mut) {
            port.shift_remove("nodePort");
        }
    }
}

impl Service {
    /// Declares a Service.
    pub fn declare(cx: &mut Context<'_>, slot: &Slot<'_>, args: &ServiceArgs) -> Result<Self> {
        Self::declare_over(cx, slot, json!({}), args)
    }

    /// Declares a Service from generated `fields`, with `args` laid over them.
    pub(crate) fn declare_over(
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        mut fields: Value,
        args: &ServiceArgs,
    ) -> Result<Self> {
        args.apply(slot.cluster(), &mut fields)?;
        // What is not set, an apply does not put back once someone has opened it by hand.
        if slot.usage() == Usage::Create && fields["spec"]["type"].is_null() {
            fields["spec"]["type"] = "ClusterIP".into();
        }
        let outcome = slot.outcome(cx, &fields);
        if fields["spec"]["type"] == "NodePort"
            && let Err(reason) = slot.cluster().node_endpoints()
        {
            cx.warn(format!(
                "{} has no endpoint outside the cluster, because {reason}",
                slot.resource()
            ));
        }
        slot.declare(cx, fields)?;
        Self::observe(cx, slot, outcome.as_ref())
    }

    /// The entity of a Service that something else, such as a chart, declares. It is in
    /// `namespace` unless it names its own.
    pub fn wrap(
        cx: &mut Context<'_>,
        cluster: &Cluster,
        manifest: &Value,
        namespace: &str,
    ) -> Result<Self> {
        Self::observe(
            cx,
            &Slot::wrap(cluster, manifest, Some(namespace)),
            Some(manifest),
        )
    }
}
