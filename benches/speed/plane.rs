//! A fresh control plane that counts one tool's requests.

use std::{fs, path::PathBuf, thread, time::Duration};

use lodestate_testkit::{Access, Cluster, eventually, scratch, wait_for};
use serde_json::json;

use crate::delay;

/// The tool acts as this account, one of the few users whom the API server counts by name.
const COUNTER: &str =
    r#"authenticated_user_requests{username="system:serviceaccount:kube-system:default"} "#;

pub(crate) struct Plane {
    admin: Cluster,
    /// The cluster as the tool sees it.
    pub(crate) user: Cluster,
}

impl Plane {
    pub(crate) fn start() -> Self {
        let admin = Cluster::fresh().expect("a control plane is needed");
        admin.create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
            "metadata": {"name": "bench"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": "kube-system"}],
        }));
        let token = wait_for("a token", || {
            let path = "/api/v1/namespaces/kube-system/serviceaccounts/default/token";
            let (_, reply) = admin.request("POST", path, Some(&json!({"spec": {}})));
            reply.pointer("/status/token")?.as_str().map(str::to_owned)
        });
        let plane = Self {
            user: admin.with_token(&token),
            admin,
        };
        plane.wait_until_quiet();
        plane
    }

    /// How many requests the tool has made.
    pub(crate) fn requests(&self) -> u64 {
        let (_, metrics) = self.admin.request("GET", "/metrics", None);
        let count = metrics
            .as_str()
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix(COUNTER));
        count.map_or(0, |count| count.parse::<f64>().unwrap() as u64)
    }

    /// Waits until the controllers have caught up, so that their work does not slow the next run.
    pub(crate) fn wait_until_quiet(&self) {
        let revision = || {
            let (_, list) = self
                .admin
                .request("GET", "/api/v1/namespaces?limit=1", None);
            list["metadata"]["resourceVersion"].clone()
        };
        eventually("the controllers to rest", || {
            let before = revision();
            thread::sleep(Duration::from_millis(500));
            revision() == before
        });
    }

    /// A kubeconfig for the tool that leads the long way round.
    pub(crate) fn distant_kubeconfig(&self, round_trip: Duration) -> PathBuf {
        let access = self.user.access();
        let address = delay::before(
            access
                .server
                .trim_start_matches("https://")
                .parse()
                .unwrap(),
            round_trip,
        );
        let distant = Access {
            server: format!("https://{address}"),
            ..access.clone()
        };
        let file = scratch("distant").join("kubeconfig");
        fs::write(&file, distant.kubeconfig("test")).unwrap();
        file
    }
}
