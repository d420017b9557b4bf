//! What people wait for: a changed Deployment, until its new pod is ready. The pods are real.

use std::{cell::Cell, fs, process::Command};

use lodestate_testkit::{BUSYBOX, Cluster, Project, eventually, node, scratch};
use serde_json::{Value, json};

use crate::{
    apps,
    measure::{self, Figures},
    report::{LODESTATE, Report, Target::AtMost},
    tools,
};

const ROUNDS: usize = 11;
const CHAIN_ROUNDS: usize = 9;
const CHAIN: usize = 5;
/// It stands in for the edition until a release has one.
const EDITION: &str = "EDITION_HERE";

pub(crate) fn run(report: &mut Report) {
    let cluster = node().expect("a node is needed, which takes root");
    let bench = Bench {
        cluster,
        edition: Cell::new(0),
    };
    bench.single(report);
    bench.chain(report);
}

struct Bench {
    cluster: &'static Cluster,
    edition: Cell<u32>,
}

impl Bench {
    fn single(&self, report: &mut Report) {
        let yaml = workloads(1);
        let ours = self.project();
        let manifests = rendered(&yaml, "by-kubectl");
        let charted = self.project();
        let chart = apps::chart(&rendered(&yaml, "")[0]);
        let template = chart.join("templates/all.yaml");
        let text = fs::read_to_string(&template).unwrap();
        fs::write(template, text.replace(EDITION, "{{ .Values.edition }}")).unwrap();
        let args = json!({"chart": {"path": chart}, "values": {"edition": EDITION}});
        let chart_yaml = project_of([json!({"type": "k8s.helm-chart.v1", "args": args})]);

        let round = || {
            let mut helm = self.cluster.command("helm");
            helm.args(["upgrade", "--install", "--wait", "app"])
                .arg(&chart);
            helm.args(["--create-namespace", "--namespace=by-helm", "--set"]);
            helm.arg(format!("edition={}", self.next(EDITION)));
            [
                [self.apply(&ours, &yaml), self.kubectl(&manifests)],
                [
                    self.apply(&charted, &chart_yaml),
                    self.once(&helm, "deployed"),
                ],
            ]
        };
        round();
        let [release, chart, rollback] = measure::rounds(ROUNDS, || {
            let [release, chart] = round();
            let rollback = self.once(&ours.command(&["rollback", "--yes"]), "1 updated");
            [release, chart, [rollback; 2]]
        });
        report.row("A release", LODESTATE, release[0]);
        report.row("A release", "kubectl", release[1]);
        report.row("A chart's release", LODESTATE, chart[0]);
        report.row("A chart's release", "Helm", chart[1]);
        report.row("A rollback", LODESTATE, rollback[0]);
        report.compare("A release: times kubectl", release, AtMost(1.1));
        report.compare("A chart's release: times Helm", chart, AtMost(1.0));
        report.compare(
            "A rollback: times a release",
            [rollback[0], release[0]],
            AtMost(1.2),
        );
    }

    fn chain(&self, report: &mut Report) {
        let yaml = workloads(CHAIN);
        let ours = self.project();
        let manifests = rendered(&yaml, "chain");
        let round = || [[self.apply(&ours, &yaml), self.kubectl(&manifests)]];
        round();
        let [chain] = measure::rounds(CHAIN_ROUNDS, round);
        report.row("A chain of five releases", LODESTATE, chain[0]);
        report.row("A chain of five releases", "kubectl", chain[1]);
        report.compare(
            "A chain of five releases: times kubectl",
            chain,
            AtMost(1.1),
        );
    }

    fn project(&self) -> Project {
        let project = tools::project("");
        project.use_kubeconfig(self.cluster.kubeconfig());
        project
    }

    /// `text` with a new edition.
    fn next(&self, text: &str) -> String {
        self.edition.update(|it| it + 1);
        text.replace(EDITION, &format!("edition-{}", self.edition.get()))
    }

    fn apply(&self, project: &Project, yaml: &str) -> Figures {
        project.set_yaml(&self.next(yaml));
        self.once(&project.command(&["apply", "--yes"]), "ready")
    }

    /// `apply` and `rollout status` for each workload in turn.
    fn kubectl(&self, workloads: &[Vec<Value>]) -> Figures {
        let dir = scratch("manifests");
        let mut steps = Vec::new();
        for (objects, name) in workloads.iter().zip(apps::names(CHAIN)) {
            fs::write(dir.join(&name), self.next(&apps::documents(objects))).unwrap();
            let namespace = objects[0]["metadata"]["namespace"].as_str().unwrap();
            self.cluster.apply(&apps::namespace(namespace));
            steps.push(format!("\"$0\" apply --server-side --filename {name}"));
            steps.push(format!(
                "\"$0\" rollout status --namespace {namespace} deployment/{name}"
            ));
        }
        let kubectl = self.cluster.command("kubectl");
        let mut shell = tools::in_shell(&steps.join(" && "), &kubectl);
        self.once(shell.current_dir(dir), "successfully rolled out")
    }

    /// Begins when the last run's old pods have gone, which takes the node's time too.
    fn once(&self, command: &Command, expected: &str) -> Figures {
        eventually("the old pods to go", || {
            let pods = self.cluster.list("v1", "Pod", "");
            pods.iter()
                .all(|it| it["metadata"]["deletionTimestamp"].is_null())
        });
        measure::once(None, command, expected)
    }
}

fn project_of(instances: impl IntoIterator<Item = Value>) -> String {
    let project = apps::project(apps::names(CHAIN).zip(instances));
    project.replace("name: bench", "name: $NAME\nnamespace: $NS")
}

/// Web servers, each of which needs the one before it. They get the usual readiness probe.
fn workloads(count: usize) -> String {
    project_of((0..count).map(|number| {
        let mut container = json!({
            "image": BUSYBOX, "port": 8080, "environment": {"EDITION": EDITION},
            "command": ["sh", "-c", "trap exit TERM; httpd -f -p 8080 & wait"],
        });
        if let Some(before) = number.checked_sub(1) {
            container["environment"]["UPSTREAM"] =
                format!("${{{{ app-{before}.service.host }}}}").into();
        }
        // With no time to drain, the next run can begin sooner.
        let spec = json!({"template": {"spec": {"terminationGracePeriodSeconds": 1}}});
        json!({"type": "k8s.apps.workload.v1", "args": {"container": container, "spec": spec}})
    }))
}

/// The Service and the Deployment of each workload as Lodestate makes them, in another
/// `namespace`, or in none.
fn rendered(yaml: &str, namespace: &str) -> Vec<Vec<Value>> {
    let objects = tools::project(yaml).run(&["render", "--json"]).ok().json();
    let of = |name: String| {
        let all = objects.as_array().unwrap().iter().map(|it| &it["manifest"]);
        let own = all
            .filter(|it| it["metadata"]["name"] == name)
            .map(|object| {
                let mut object = object.clone();
                object["metadata"] = match namespace {
                    "" => json!({"name": name}),
                    _ => json!({"name": name, "namespace": namespace}),
                };
                object
            });
        Some(Vec::from_iter(own)).filter(|it| !it.is_empty())
    };
    apps::names(CHAIN).filter_map(of).collect()
}
