//! A project on the shared control plane, given by its instances alone, and short ways to
//! look at its objects.

use std::ops::Deref;

use lodestate_testkit::{Action, Cluster, Output, Project, Proxy, Request, control_plane};
use serde_json::{Value, json};

const HEAD: &str = "
name: $NAME
namespace: $NS
secrets: {}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1, args: {externalIps: [192.0.2.1]}}
";

pub(crate) const PVC: &str = "PersistentVolumeClaim";
pub(crate) const CRD: &str = "CustomResourceDefinition";

pub(crate) struct Scene {
    pub(crate) cluster: &'static Cluster,
    project: Project,
}

impl Deref for Scene {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Scene {
    /// A project whose namespace is there already, and so is never its to delete.
    pub(crate) fn new(instances: &[&str]) -> Option<Self> {
        Self::bare(instances).inspect(|scene| scene.cluster.create_namespace(&scene.namespace))
    }

    /// A project that will create its namespace.
    pub(crate) fn bare(instances: &[&str]) -> Option<Self> {
        let cluster = control_plane()?;
        Some(Self {
            cluster,
            project: crate::project(cluster, &yaml(instances)),
        })
    }

    /// Another project, in which `$NS` is this one's namespace.
    pub(crate) fn neighbour(&self, instances: &[&str]) -> Project {
        crate::project(
            self.cluster,
            &yaml(instances).replace("$NS", &self.namespace),
        )
    }

    pub(crate) fn set(&self, instances: &[&str]) {
        self.set_yaml(&yaml(instances));
    }

    /// `secrets` are the entries of that map.
    pub(crate) fn set_with_secrets(&self, secrets: &str, instances: &[&str]) {
        let declared = format!("secrets: {{{secrets}}}");
        self.set_yaml(&yaml(instances).replacen("secrets: {}", &declared, 1));
    }

    /// `head` are more lines for the top of the project file.
    pub(crate) fn set_with_head(&self, head: &str, instances: &[&str]) {
        self.set_yaml(&format!("{head}{}", yaml(instances)));
    }

    /// Deletes the objects of these kinds that hold the project's state.
    pub(crate) fn lose_state(&self, kinds: &[&str]) {
        for kind in kinds {
            self.cluster
                .delete("v1", kind, "lodestate", &format!("lodestate-{}", self.name));
        }
    }

    /// Runs a command line. No pod runs here, so nothing is waited for.
    #[track_caller]
    pub(crate) fn go(&self, line: &str) -> Output {
        let mut args: Vec<_> = line.split(' ').collect();
        match args[0] {
            "apply" => args.extend(["--yes", "--no-wait"]),
            "destroy" | "forget" => args.push("--yes"),
            _ => {}
        }
        self.run(&args)
    }

    /// Applies these instances, after which the plan must be empty.
    #[track_caller]
    pub(crate) fn reach(&self, instances: &[&str]) -> Output {
        self.set(instances);
        let output = self.go("apply").ok();
        self.assert_no_changes();
        output
    }

    /// Runs a command line, and `meddle` just before the first request that `at` picks
    /// reaches the server.
    #[track_caller]
    pub(crate) fn go_meddling(
        &self,
        line: &str,
        at: fn(&Request) -> bool,
        meddle: impl FnOnce(&Cluster, &str) + Send + 'static,
    ) -> Output {
        let proxy = Proxy::new(self.cluster);
        let mut meddle = Some(meddle);
        let cluster = self.cluster.as_manager("meddler");
        let namespace = self.namespace.clone();
        proxy.rule(move |request| {
            if let Some(meddle) = meddle.take_if(|_| at(request)) {
                meddle(&cluster, &namespace);
            }
            Action::Pass
        });
        self.go(&format!(
            "{line} --kubeconfig {}",
            proxy.kubeconfig().display()
        ))
    }

    /// Has somebody else apply YAML documents.
    #[track_caller]
    pub(crate) fn given(&self, documents: &str) {
        self.cluster.apply_yaml(&self.expand(documents));
    }

    /// Has somebody else make a ConfigMap.
    #[track_caller]
    pub(crate) fn given_map(&self, name: &str, data: &Value) -> Value {
        self.cluster
            .create(&config_map(&self.namespace, name, data))
    }

    /// Has somebody else change an object.
    #[track_caller]
    pub(crate) fn change(&self, kind: &str, name: &str, patch: &Value) {
        self.cluster.as_manager("somebody").patch(
            &self.api_version(kind),
            kind,
            &self.namespace,
            name,
            patch,
        );
    }

    /// The object, unless it is gone or on its way out.
    #[track_caller]
    pub(crate) fn find(&self, kind: &str, name: &str) -> Option<Value> {
        let object = self.cluster.get(
            &self.api_version(kind),
            kind,
            &self.namespace,
            &self.expand(name),
        );
        object.filter(|object| object["metadata"]["deletionTimestamp"].is_null())
    }

    #[track_caller]
    pub(crate) fn has(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    #[track_caller]
    pub(crate) fn get(&self, kind: &str, name: &str) -> Value {
        let Some(object) = self.find(kind, name) else {
            panic!("expected the {kind} {name} to exist")
        };
        object
    }

    #[track_caller]
    pub(crate) fn uid(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["metadata"]["uid"].take()
    }

    /// A ConfigMap's data.
    #[track_caller]
    pub(crate) fn data(&self, name: &str) -> Value {
        self.get("ConfigMap", name)["data"].take()
    }

    /// The spec of a workload's pods.
    #[track_caller]
    pub(crate) fn pod_spec(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["spec"]["template"]["spec"].take()
    }

    /// The objects that a workload has derived under this `stem`, such as `web-files`.
    pub(crate) fn derived(&self, kind: &str, stem: &str) -> Vec<Value> {
        let mut all = self.cluster.list("v1", kind, &self.namespace);
        all.retain(|it| it["metadata"]["name"].as_str().unwrap().starts_with(stem));
        all
    }

    /// Whether the cluster has state for the project.
    pub(crate) fn has_state(&self) -> bool {
        let name = format!("lodestate-{}", self.name);
        ["ConfigMap", "Secret"]
            .iter()
            .any(|kind| self.cluster.get("v1", kind, "lodestate", &name).is_some())
    }

    /// Writes the chart of [`chart`], with these objects as its one template.
    pub(crate) fn write_chart(&self, objects: &[&str]) {
        self.write(
            "chart/Chart.yaml",
            "{apiVersion: v2, name: app, version: 1.0.0}",
        );
        self.write("chart/templates/all.yaml", &objects.join("\n---\n"));
    }

    /// The project's whole state.
    #[track_caller]
    pub(crate) fn state(&self) -> Value {
        self.go("state export").ok().json()
    }

    /// Runs a command line, which must not write to the cluster or to the lock file.
    #[track_caller]
    pub(crate) fn go_without_writing(&self, line: &str) -> Output {
        let proxy = Proxy::new(self.cluster);
        let lock_file = || std::fs::read(self.dir().join("lodestate.lock")).ok();
        let before = lock_file();
        let output = self.go(&format!(
            "{line} --kubeconfig {}",
            proxy.kubeconfig().display()
        ));
        assert!(
            proxy.writes().is_empty() && lock_file() == before,
            "{output}\n{:#?}",
            proxy.writes()
        );
        output
    }

    fn api_version(&self, kind: &str) -> String {
        self.expand(match kind {
            "Deployment" | "StatefulSet" => "apps/v1",
            "Job" => "batch/v1",
            "HorizontalPodAutoscaler" => "autoscaling/v2",
            "Widget" => "$NS.test/v1",
            CRD => "apiextensions.k8s.io/v1",
            _ => "v1",
        })
    }
}

fn yaml(instances: &[&str]) -> String {
    let mut head = HEAD.to_owned();
    if instances
        .iter()
        .any(|instance| instance.contains("secrets.password"))
    {
        head = head.replace("secrets: {}", "secrets: {password: {generate: password}}");
    }
    instances.iter().fold(head, |yaml, instance| {
        format!("{yaml}  {}\n", instance.replace('\n', "\n    "))
    })
}

/// Whether a request takes the lock, which is when the plan has been approved.
pub(crate) fn after_the_plan(request: &Request) -> bool {
    request.is_write() && request.path.contains("/leases")
}

pub(crate) fn config_map(namespace: &str, name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data})
}

/// An instance that is a ConfigMap with the given args.
pub(crate) fn map(name: &str, args: &str) -> String {
    format!("{name}: {{type: k8s.config-map.v1, args: {{{args}}}}}")
}

/// An instance that is a workload with the given args.
pub(crate) fn workload(name: &str, args: &str) -> String {
    format!("{name}: {{type: k8s.apps.workload.v1, args: {{{args}}}}}")
}

/// An instance with these objects.
pub(crate) fn manifests(name: &str, objects: &[&str]) -> String {
    format!(
        "{name}: {{type: k8s.manifests.v1, args: {{objects: [{}]}}}}",
        objects.join(", ")
    )
}

/// The instance `app`, of the chart in the project's folder.
pub(crate) fn chart(values: &str) -> String {
    format!(
        "app: {{type: k8s.helm-chart.v1, args: {{chart: {{path: chart}}, values: {{{values}}}}}}}"
    )
}

/// `instance` with one more setting.
pub(crate) fn with(setting: &str, instance: &str) -> String {
    instance.replacen('{', &format!("{{{setting}, "), 1)
}

pub(crate) const VOLUME: &str = "volume: {type: k8s.persistent-volume-claim.v1, args: {size: 1Gi}}";
pub(crate) const LOGIN: &str =
    "login: {type: k8s.secret.v1, args: {stringData: {password: '${{ secrets.password }}'}}}";

/// The definition of the kind `Widget`, in a group of the project's own.
pub(crate) const WIDGETS: &str =
    "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: widgets.$NS.test},
  spec: {group: $NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";

/// A StatefulSet `db` that makes the claim `data-db-0`.
pub(crate) const SET: &str = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
  spec: {serviceName: db, selector: {matchLabels: {app: db}},
    template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}},
    volumeClaimTemplates: [{metadata: {name: data},
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}";
