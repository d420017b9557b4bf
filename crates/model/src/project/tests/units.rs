//! Units that have the kinds of schemas that real ones have, and do nothing.
#![expect(dead_code, reason = "only the schemas of these types are used")]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Context, Error, FilePath, Meta, Native, NoInputs, Registry, Result, SecretText, Unit, entity,
    network::{Endpoint, L3, L4, L4Endpoint},
    project::Instance,
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("k8s.cluster.v1", "#000000"))]
struct Cluster {
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("test.service.v1", "#000000").includes("endpoints", &[L4, L3]))]
struct Service {
    host: String,
    port: u16,
    endpoints: Vec<L4Endpoint>,
}

#[derive(Deserialize, JsonSchema)]
struct ClusterArgs {
    kubeconfig: Option<SecretText>,
    context: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ClusterOutputs {
    k8s_cluster: Cluster,
    endpoints: Vec<Endpoint>,
    api_endpoints: Vec<L4Endpoint>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ClusterInputs {
    k8s_cluster: Cluster,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    /// Stateless.
    Deployment,
    StatefulSet,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Variable {
    Text(String),
    Secret { secret: String, key: String },
    Field { field: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Device {
    Host,
    Plugin { resource: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Container {
    #[serde(flatten)]
    native: Native<core::Container>,
    port: Option<u16>,
    #[serde(default)]
    environment: BTreeMap<String, Variable>,
    #[serde(default)]
    allowed_endpoints: Vec<Endpoint>,
}

#[derive(Deserialize, JsonSchema)]
struct AppArgs {
    kind: Option<Kind>,
    replicas: Option<u32>,
    public: Option<bool>,
    container: Option<Container>,
    device: Option<Device>,
    volume: Option<Native<core::Volume>>,
    chart: Option<FilePath>,
    #[serde(default)]
    values: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct AppInputs {
    k8s_cluster: Cluster,
    peers: Vec<Endpoint>,
    database: Option<L4Endpoint>,
}

#[derive(Serialize, JsonSchema)]
struct AppOutputs {
    service: Option<Service>,
    endpoints: Vec<L4Endpoint>,
    labels: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
struct RouteArgs {
    fqdn: String,
}

#[derive(Deserialize, JsonSchema)]
struct RouteInputs {
    service: Service,
}

#[derive(Serialize, JsonSchema)]
struct RouteOutputs {
    front: Service,
    back: Service,
}

macro_rules! units {
    ($($name:ident($id:literal, $args:ty, $inputs:ty, $outputs:ty);)*) => {
        $(struct $name;

        impl Unit for $name {
            const META: Meta = Meta::new($id, stringify!($name), "");
            type Args = $args;
            type Inputs = $inputs;
            type Outputs = $outputs;

            fn run(_: &mut Context<'_>, _: $args, _: $inputs) -> Result<$outputs> {
                Err(Error::new("the loader calls no unit"))
            }
        })*

        pub(super) fn registry() -> Registry {
            let mut registry = Registry::default();
            $(registry.add::<$name>();)*
            registry
        }
    };
}

units! {
    Existing("k8s.existing-cluster.v1", ClusterArgs, NoInputs, ClusterOutputs);
    Patch("test.patch.v1", NoInputs, ClusterInputs, ClusterOutputs);
    App("test.app.v1", AppArgs, AppInputs, AppOutputs);
    Route("test.route.v1", RouteArgs, RouteInputs, RouteOutputs);
}

/// An app called `quiet` has no service, and one called `twin` has two endpoints.
pub(super) fn outputs(instance: &Instance) -> Value {
    let name = instance.name.replace('/', "-");
    let ports: &[u16] = if name == "twin" { &[80, 81] } else { &[80] };
    let endpoints: Value = ports
        .iter()
        .map(|port| json!({"host": name, "port": port}))
        .collect();
    let service = json!({"host": name, "port": 80, "endpoints": endpoints});
    match instance.component.meta.id {
        "test.app.v1" if name == "quiet" => json!({"endpoints": [], "labels": {}}),
        "test.app.v1" => {
            json!({"service": service, "endpoints": endpoints, "labels": {"a.b": name}})
        }
        "test.route.v1" => json!({"front": service, "back": service}),
        _ => {
            json!({"k8sCluster": {"name": name}, "endpoints": [{"host": "node"}], "apiEndpoints": endpoints})
        }
    }
}
