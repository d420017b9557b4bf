//! Things that many tests need in a cluster before they begin.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::names::unique;
use crate::objects::{items, text};
use crate::scratch::{scratch, scratch_file};
use crate::wait::eventually;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl Cluster {
    /// Creates a namespace unless it exists, and waits until it admits pods.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        eventually("the default account", || {
            self.get("v1", "ServiceAccount", name, "default").is_some()
        });
    }

    /// Applies YAML documents with kubectl, on the server.
    #[track_caller]
    pub fn apply_yaml(&self, yaml: &str) {
        self.apply_file(&scratch_file("objects.yaml", yaml));
    }

    /// Applies a file or a folder with kubectl, on the server, and waits until the kinds
    /// that it defines are served.
    #[track_caller]
    pub fn apply_file(&self, path: &Path) {
        let manager = format!("--field-manager={}", self.manager);
        let path = path.to_str().unwrap();
        let applied = self.kubectl(&[
            "apply",
            "--server-side",
            "--force-conflicts",
            &manager,
            "-oname",
            "-f",
            path,
        ]);
        for line in applied.ok().stdout.lines() {
            let Some(name) = line.strip_prefix("customresourcedefinition.apiextensions.k8s.io/")
            else {
                continue;
            };
            eventually(&format!("{name} to be established"), || {
                let definition = self
                    .get(
                        "apiextensions.k8s.io/v1",
                        "CustomResourceDefinition",
                        "",
                        name,
                    )
                    .unwrap();
                items(&definition["status"]["conditions"])
                    .any(|it| it["type"] == "Established" && it["status"] == "True")
            });
        }
    }

    /// The cluster as a new ServiceAccount sees it, with these RBAC rules in one
    /// namespace or, with `""`, in all.
    #[track_caller]
    pub fn account(&self, namespace: &str, rules: &Value) -> Self {
        let name = unique("account");
        let (role, home) = if namespace.is_empty() {
            ("ClusterRole", "default")
        } else {
            ("Role", namespace)
        };
        let metadata = json!({"name": name, "namespace": home});
        self.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        self.create(
            &json!({"apiVersion": RBAC, "kind": role, "metadata": metadata, "rules": rules}),
        );
        self.create(&json!({
            "apiVersion": RBAC, "kind": format!("{role}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
        }));
        let path = format!("/api/v1/namespaces/{home}/serviceaccounts/{name}/token");
        let (status, reply) = self.request("POST", &path, Some(&json!({"spec": {}})));
        assert_eq!(status, 201, "{reply}");
        let account = self.with_token(text(&reply["status"]["token"]));

        // The authorizer learns of the binding through a watch.
        let review = json!({"spec": {"namespace": home}});
        eventually("the account's rights", || {
            let path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
            let (_, reply) = account.request("POST", path, Some(&review));
            let granted = |rule| items(&reply["status"]["resourceRules"]).any(|it| it == rule);
            items(rules)
                .filter(|rule| rule["resources"].is_array())
                .take(1)
                .all(granted)
        });
        account
    }

    /// Adds a 10 GiB PersistentVolume of this storage class (`""` for none), and gives
    /// its folder on the host.
    #[track_caller]
    pub fn volume(&self, storage_class: &str) -> PathBuf {
        let dir = scratch("volume");
        fs::set_permissions(&dir, Permissions::from_mode(0o777)).unwrap();
        self.create(&json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": unique("volume")},
            "spec": {
                "storageClassName": storage_class, "capacity": {"storage": "10Gi"},
                "accessModes": ["ReadWriteOnce", "ReadWriteMany"], "hostPath": {"path": dir},
            },
        }));
        dir
    }

    /// A node port that no other call gives. 30080 is left to the examples.
    pub fn node_port(&self) -> u16 {
        // Kubernetes picks ports of its own from 30086 up, so only those may be taken already.
        static NEXT: AtomicU16 = AtomicU16::new(30_001);
        let services = self.list("v1", "Service", "");
        let taken = |port: u16| {
            services
                .iter()
                .flat_map(|it| items(&it["spec"]["ports"]))
                .any(|it| it["nodePort"] == port)
        };
        let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
        ports.find(|&port| port != 30_080 && !taken(port)).unwrap()
    }
}
