//! What the components declare, seen through rehearsals.

mod args;
mod cluster;
mod object;
mod policy;
mod policy_property;
mod script;
mod servers;
mod service;
mod workload;

use lodestate_model::{Rehearsal, Rehearsed, Result, SecretText, network::Endpoint, yaml};
use serde_json::{Value, json};

use crate::Cluster;

const WORKLOAD: &str = "k8s.apps.workload.v1";
const SERVICE: &str = "k8s.service.v1";
const POLICY: &str = "k8s.network-policy.v1";
const SECRET: &str = "k8s.secret.v1";

fn value(text: &str) -> Value {
    yaml::documents("test", text.as_bytes()).unwrap().remove(0)
}

fn cluster(name: &str) -> Cluster {
    let mut cluster = Cluster::new(&format!("{name}-id"), name, SecretText::default());
    cluster.external_ips = vec!["203.0.113.1".parse().unwrap()];
    cluster.endpoints = vec![Endpoint::new(cluster.external_ips[0])];
    cluster.api_endpoints = vec!["203.0.113.1:6443".parse().unwrap()];
    cluster
}

/// A project in the namespace `shop` of one cluster.
struct Stage {
    rehearsal: Rehearsal,
    cluster: Cluster,
}

impl Stage {
    fn new() -> Self {
        let mut rehearsal = Rehearsal::new(crate::registry());
        rehearsal.namespace("shop");
        Self {
            rehearsal,
            cluster: cluster("main"),
        }
    }

    fn wired(
        &mut self,
        name: &str,
        component: &str,
        args: Value,
        mut inputs: Value,
    ) -> Result<Rehearsed> {
        inputs["k8sCluster"] = json!(self.cluster);
        self.rehearsal.run(name, component, args, inputs)
    }

    #[track_caller]
    fn run(&mut self, name: &str, component: &str, args: &str) -> Rehearsed {
        self.wired(name, component, value(args), json!({})).unwrap()
    }

    /// The error for these args, after the argument that it points at.
    #[track_caller]
    fn refusal(&mut self, component: &str, args: &str) -> String {
        refusal(self.wired("web", component, value(args), json!({})))
    }

    #[track_caller]
    fn assert_refuses(&mut self, component: &str, cases: &[(&str, &str)]) {
        for (args, start) in cases {
            let refusal = self.refusal(component, args);
            assert!(refusal.starts_with(start), "{args}\n{refusal}");
        }
    }
}

#[track_caller]
fn refusal(result: Result<Rehearsed>) -> String {
    let error = result.unwrap_err();
    format!("{}: {error}", error.path().join("."))
}

/// Each endpoint as text, with its visibility.
fn listed(endpoints: &Value) -> Vec<String> {
    let describe = |entity: &Value| {
        let endpoint: Endpoint = serde_json::from_value(entity.clone()).unwrap();
        format!(
            "{} {}",
            lodestate_model::unknown::marked(&endpoint.to_string()),
            entity["visibility"].as_str().unwrap()
        )
    };
    endpoints.as_array().unwrap().iter().map(describe).collect()
}

/// Checksums of Secrets are salted at random, so they are left out.
#[track_caller]
fn snapshot(name: &str, text: String) {
    let filters = vec![
        ("\"?[0-9a-f]{32}\"?", "[checksum]"),
        // The digest in a derived Secret's name is keyed with a random value.
        (r"-(env|secret-files)-[0-9a-f]{10}\b", "-$1-[digest]"),
    ];
    insta::with_settings!(
        {filters => filters, prepend_module_to_snapshot => false, omit_expression => true},
        { insta::assert_snapshot!(name, text) }
    );
}
