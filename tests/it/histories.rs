//! Seeded histories of what a team does to a project, against a real API server. After
//! each step, and with no flag that permits a loss:
//!
//! - every password and key is what it first was (rules 1 and 2 of `docs/guarantees.md`);
//! - every workload mounts the claim that it first had, and every claim is there (2 and 4);
//! - what has the project's label is what the project wants, or a claim (6).

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::scene::{PVC, Scene};

const STEPS: usize = 14;
const CHART: &[&str] = &[
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {edition: '{{ .Values.edition }}'}}",
    "{{ if .Values.db }}{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Release.Name }}'}, stringData: {password: {{ randAlpha 16 }} }}",
    "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: '{{ .Release.Name }}'},
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}{{ end }}",
];
const ROLES: [&str; 4] = ["ca", "db", "chart", "text"];

/// One branch of the project.
#[derive(Clone, Debug, Default)]
struct Branch {
    /// The roles that `when` switches off, and those that the file lacks.
    off: BTreeSet<&'static str>,
    absent: BTreeSet<&'static str>,
    /// The roles, and the secret, that have another name by `renamedFrom`.
    renamed: BTreeSet<&'static str>,
    chart_has_no_db: bool,
    edition: u8,
}

impl Branch {
    fn name(&self, role: &str) -> String {
        let prefix = if self.renamed.contains(role) {
            "new-"
        } else {
            ""
        };
        format!("{prefix}{role}")
    }

    fn has(&self, role: &str) -> bool {
        !self.off.contains(role) && !self.absent.contains(role)
    }

    /// Writes the project. `careless` is a role whose `renamedFrom` is left out.
    fn write(&self, scene: &Scene, careless: Option<&str>) {
        let renamed_from = |role: &str| {
            Some(role.to_owned()).filter(|_| self.renamed.contains(role) && careless != Some(role))
        };
        let secret = self.name("secret");
        let instance = |role: &str| {
            let password = format!("${{{{ secrets.{secret} }}}}");
            let (component, args) = match role {
                "ca" => ("tls.local-ca.v1", json!({})),
                "db" => (
                    "k8s.apps.workload.v1",
                    json!({"replicas": 0, "storage": {"/data": "1Gi"},
                    "container": {"image": format!("db:{}", self.edition), "environment": {"PASSWORD": password}}}),
                ),
                "chart" => (
                    "k8s.helm-chart.v1",
                    json!({"chart": {"path": "chart"},
                    "values": {"db": !self.chart_has_no_db, "edition": self.edition}}),
                ),
                _ => (
                    "k8s.config-map.v1",
                    json!({"data": {"edition": self.edition.to_string()}}),
                ),
            };
            let fields = json!({"type": component, "args": args, "when": !self.off.contains(role), "renamedFrom": renamed_from(role)});
            format!("{}: {fields}", self.name(role))
        };
        let instances: Vec<_> = ROLES
            .into_iter()
            .filter(|role| !self.absent.contains(role))
            .map(instance)
            .collect();
        let source = json!({"generate": "password", "renamedFrom": renamed_from("secret")});
        let secrets = if self.absent.contains("db") {
            String::new()
        } else {
            format!("{secret}: {source}")
        };
        scene.set_with_secrets(
            &secrets,
            &Vec::from_iter(instances.iter().map(String::as_str)),
        );
    }

    fn edit(&mut self, random: &mut Rng) {
        let toggle = |set: &mut BTreeSet<_>, role| {
            if !set.insert(role) {
                set.remove(role);
            }
        };
        let role = random.choice(ROLES).unwrap();
        match random.u8(..6) {
            0 => toggle(&mut self.off, role),
            1 => toggle(&mut self.absent, role),
            2 => toggle(&mut self.renamed, role),
            3 => toggle(&mut self.renamed, "secret"),
            4 => self.chart_has_no_db ^= true,
            _ => self.edition += 1,
        }
    }

    fn objects(&self) -> BTreeSet<&'static str> {
        let has_db = self.has("chart") && !self.chart_has_no_db;
        let objects = [
            ("Deployment db", self.has("db")),
            ("Secret db-env", self.has("db")),
            ("ConfigMap chart", self.has("chart")),
            ("Secret chart", has_db),
            ("ConfigMap text", self.has("text")),
        ];
        objects
            .into_iter()
            .filter_map(|(object, is_wanted)| is_wanted.then_some(object))
            .collect()
    }
}

/// The live objects with the project's label, by kind and name.
fn live(scene: &Scene) -> BTreeMap<String, Value> {
    let kinds = [
        ("v1", "ConfigMap"),
        ("v1", "Secret"),
        ("v1", PVC),
        ("apps/v1", "Deployment"),
    ];
    let all = kinds.into_iter().flat_map(|(version, kind)| {
        let objects = scene
            .cluster
            .list(version, kind, &scene.namespace)
            .into_iter();
        objects.map(move |it| {
            (
                format!("{kind} {}", stem(it["metadata"]["name"].as_str().unwrap())),
                it,
            )
        })
    });
    all.filter(|(_, it)| {
        it["metadata"]["labels"]["lodestate.dev/project"].is_string()
            && it["metadata"]["deletionTimestamp"].is_null()
    })
    .collect()
}

/// All that must never change, as far as it is there now.
fn data(scene: &Scene, branch: &Branch) -> BTreeMap<String, Value> {
    let mut data = BTreeMap::new();
    for (name, object) in live(scene) {
        let volumes = &object["spec"]["template"]["spec"]["volumes"];
        match name.split(' ').next() {
            Some("Secret") => data.insert(name, object["data"].clone()),
            Some(PVC) => data.insert(name, object["metadata"]["uid"].clone()),
            Some("Deployment") => data.insert(name, volumes.clone()),
            _ => None,
        };
    }
    let ca = scene.go(&format!("output {}.caCertificate", branch.name("ca")));
    data.extend((ca.stdout.contains("CERTIFICATE")).then(|| ("ca".to_owned(), ca.stdout.into())));
    data
}

fn holds_through(seed: u64) {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(CHART);
    let mut random = Rng::with_seed(seed);
    let mut branches = [Branch::default(), Branch::default()];
    let mut current = 0;
    branches[0].write(&scene, None);
    scene.go("apply").ok();
    let first = data(&scene, &branches[0]);
    assert_eq!(first.len(), 6, "{first:?}");
    let mut story = format!("seed {seed}");

    for _ in 0..STEPS {
        current ^= usize::from(random.u8(..3) == 0);
        (0..random.u8(1..3)).for_each(|_| branches[current].edit(&mut random));
        let branch = &branches[current];
        branch.write(&scene, None);
        let event = random.u8(..9);
        story += &format!("\n{event}: {branch:?}");
        let run = |line: &str| {
            let output = scene.go(line);
            // Whether a name is that of a retired key is the one thing that a user must say.
            let output = if output.contains("was once called") {
                scene.go(&format!("{line} --adopt"))
            } else {
                output
            };
            assert!(
                !output.contains("refused:") && !output.contains("error:"),
                "{story}\n{output}"
            );
            output.ok();
        };
        let mut wanted = Some(branch.objects());
        match event {
            0 => {
                run("destroy");
                wanted = Some(BTreeSet::new());
            }
            1 if let Some(role) = random.choice(ROLES).filter(|role| branch.has(role)) => {
                run(&format!("apply --target {}", branch.name(role)));
                wanted = None;
            }
            2 => {
                scene.lose_state(&["ConfigMap"]);
                run("apply");
            }
            3 => {
                run("apply");
                scene.write("backup.json", &scene.state().to_string());
                scene.lose_state(&["ConfigMap", "Secret"]);
                let needs_values =
                    branch.has("db") || (branch.has("ca") && !branch.objects().is_empty());
                assert!(
                    !needs_values || scene.go("apply").contains("state is lost"),
                    "{story}"
                );
                run("state import backup.json");
            }
            4 if let Some(role) = ["db", "secret"]
                .into_iter()
                .find(|it| branch.has("db") && !branch.renamed.contains(it)) =>
            {
                run("apply");
                let mut careless = branch.clone();
                careless.renamed.insert(role);
                careless.write(&scene, Some(role));
                // It may go through only where that changes nothing, which is checked below.
                scene.go("apply");
                branch.write(&scene, None);
            }
            _ => run("apply"),
        }

        let now = data(&scene, branch);
        assert!(
            now.iter()
                .all(|(name, value)| first.get(name) == Some(value)),
            "{story}\n{now:#?}"
        );
        assert!(
            first
                .keys()
                .all(|name| !name.starts_with(PVC) || now.contains_key(name)),
            "{story}"
        );
        if let Some(wanted) = wanted {
            let live = live(&scene);
            let found = live
                .keys()
                .map(String::as_str)
                .filter(|name| !name.starts_with(PVC));
            assert_eq!(found.collect::<BTreeSet<_>>(), wanted, "{story}");
        }
    }
}

#[test]
fn nothing_is_lost_or_orphaned_in_any_history() {
    let more = std::env::var("LODESTATE_TEST_SEEDS")
        .ok()
        .and_then(|it| it.parse().ok());
    (0..more.unwrap_or(3)).for_each(holds_through);
}

/// A derived Secret's name without the digest of its content.
fn stem(name: &str) -> &str {
    name.find("-env-")
        .map_or(name, |at| &name[..at + "-env".len()])
}
