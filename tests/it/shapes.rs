//! An object that goes from one shape to another ends as a new one of that shape would.

use serde_json::{Value, json};

use crate::scene::{Scene, manifests};

/// A kind, with a manifest in which each `%N` stands for one of the Nth choices.
struct Shapes {
    api_version: &'static str,
    kind: &'static str,
    manifest: &'static str,
    choices: &'static [&'static [&'static str]],
}

const POD: &str = "selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {nodeSelector: {disk: none}, %1 %2
    containers: [{name: a, %3 %4 %5 %6}]}}";
const ACCOUNTS: &[&str] = &["", "serviceAccountName: one,", "serviceAccount: two,"];
const VOLUMES: &[&str] = &[
    "",
    "volumes: [{name: v}],",
    "volumes: [{name: v, configMap: {name: c}}],",
    "volumes: [{name: v, hostPath: {path: /v}}, {name: w, secret: {secretName: s}}],",
];
const IMAGES: &[&str] = &[
    "image: a,",
    "image: 'a:1',",
    "image: 'a:latest',",
    "image: 'a:2', imagePullPolicy: Never,",
];
const PROBES: &[&str] = &[
    "",
    "readinessProbe: {httpGet: {port: 80}},",
    "readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 3},",
    "livenessProbe: {exec: {command: [ls]}},",
];
const VARIABLES: &[&str] = &[
    "",
    "env: [{name: A, value: a}, {name: B, value: b}],",
    "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],",
];
const PORTS: &[&str] = &[
    "",
    "ports: [{containerPort: 80, name: web}],",
    "ports: [{containerPort: 81, name: web}],",
];

const ALL: &[Shapes] = &[
    Shapes {
        api_version: "apps/v1",
        kind: "Deployment",
        manifest: "spec: {replicas: 0, %0 POD}",
        choices: &[
            &[
                "",
                "strategy: {type: Recreate},",
                "strategy: {type: RollingUpdate},",
                "strategy: {rollingUpdate: {maxSurge: 2}},",
            ],
            ACCOUNTS,
            VOLUMES,
            IMAGES,
            PROBES,
            VARIABLES,
            PORTS,
        ],
    },
    Shapes {
        api_version: "apps/v1",
        kind: "DaemonSet",
        manifest: "spec: {%0 POD}",
        choices: &[
            &[
                "",
                "updateStrategy: {type: OnDelete},",
                "updateStrategy: {type: RollingUpdate},",
            ],
            ACCOUNTS,
            VOLUMES,
            IMAGES,
            PROBES,
            VARIABLES,
            PORTS,
        ],
    },
    Shapes {
        api_version: "apps/v1",
        kind: "StatefulSet",
        manifest: "spec: {replicas: 0, serviceName: a, %0 POD}",
        choices: &[
            &[
                "",
                "updateStrategy: {type: OnDelete},",
                "updateStrategy: {type: RollingUpdate},",
                "podManagementPolicy: Parallel,",
            ],
            ACCOUNTS,
            VOLUMES,
            IMAGES,
            PROBES,
            VARIABLES,
            PORTS,
        ],
    },
    Shapes {
        api_version: "v1",
        kind: "Service",
        manifest: "spec: {selector: {app: a}, %0 %1 ports: [%2]}",
        choices: &[
            &[
                "",
                "clusterIP: None,",
                "type: NodePort,",
                "type: NodePort, externalTrafficPolicy: Local,",
                "type: LoadBalancer, externalTrafficPolicy: Local,",
                "type: ExternalName, externalName: a.test,",
                "ipFamilyPolicy: PreferDualStack,",
            ],
            &["", "sessionAffinity: ClientIP,"],
            &[
                "{port: 80}",
                "{port: 80, targetPort: 8080}",
                "{name: a, port: 81}, {name: b, port: 80, protocol: UDP}",
            ],
        ],
    },
    Shapes {
        api_version: "networking.k8s.io/v1",
        kind: "NetworkPolicy",
        manifest: "spec: {podSelector: {}, %0 %1}",
        choices: &[
            &["", "policyTypes: [Egress],"],
            &["", "egress: [{ports: [{port: 53}]}],", "ingress: [{}],"],
        ],
    },
    Shapes {
        api_version: "autoscaling/v2",
        kind: "HorizontalPodAutoscaler",
        manifest: "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}, maxReplicas: 3, %0 %1}",
        choices: &[
            &["", "minReplicas: 2,"],
            &[
                "",
                "behavior: {scaleDown: {stabilizationWindowSeconds: 9}},",
                "behavior: {scaleUp: {selectPolicy: Min}},",
            ],
        ],
    },
    Shapes {
        api_version: "policy/v1",
        kind: "PodDisruptionBudget",
        manifest: "spec: {selector: {}, %0}",
        choices: &[&["minAvailable: 1", "maxUnavailable: 1"]],
    },
    Shapes {
        api_version: "v1",
        kind: "ConfigMap",
        manifest: "%0 %1",
        choices: &[
            &[
                "",
                "data: {a: a, b: b},",
                "data: {a: c},",
                "binaryData: {a: YQ==},",
            ],
            &["", "immutable: true,"],
        ],
    },
];
const OF_EACH: usize = 10;

impl Shapes {
    fn pick(&self, name: &str, random: &mut fastrand::Rng) -> String {
        let mut fields = self.manifest.replace("POD", POD);
        for (index, choices) in self.choices.iter().enumerate() {
            fields = fields.replace(&format!("%{index}"), choices[random.usize(..choices.len())]);
        }
        format!(
            "{{apiVersion: {}, kind: {}, metadata: {{name: {name}}}, {fields}}}",
            self.api_version, self.kind
        )
    }

    /// The object, less what the server assigns to each its own.
    fn content(&self, scene: &Scene, name: &str) -> Value {
        let mut object = scene
            .cluster
            .get(self.api_version, self.kind, &scene.namespace, name)
            .unwrap();
        object
            .as_object_mut()
            .unwrap()
            .retain(|field, _| !["metadata", "status"].contains(&field.as_str()));
        let assigned = [
            "/spec/clusterIP",
            "/spec/clusterIPs/0",
            "/spec/healthCheckNodePort",
            "/spec/ports/0/nodePort",
            "/spec/ports/1/nodePort",
        ];
        for pointer in assigned {
            if let Some(value) = object.pointer_mut(pointer).filter(|it| *it != "None") {
                *value = "assigned".into();
            }
        }
        object
    }
}

fn ends_as_a_new_one(seed: u64) {
    let Some((changed, fresh)) = Scene::new(&[]).zip(Scene::new(&[])) else {
        return;
    };
    let mut random = fastrand::Rng::with_seed(seed);
    let objects = Vec::from_iter(
        ALL.iter()
            .flat_map(|it| (0..OF_EACH).map(move |number| (it, format!("o{number}")))),
    );
    let mut pick_all = || {
        Vec::from_iter(
            objects
                .iter()
                .map(|(shapes, name)| shapes.pick(name, &mut random)),
        )
    };
    let [before, after] = [pick_all(), pick_all()];
    let apply = |scene: &Scene, all: &[String]| {
        scene.set(&[&manifests(
            "app",
            &Vec::from_iter(all.iter().map(String::as_str)),
        )]);
        scene.go("apply --replace").ok().never_says("new plan");
    };
    apply(&changed, &before);
    for (shapes, name) in objects.iter().step_by(3) {
        let cleared = json!({"metadata": {"managedFields": [{}]}});
        changed.cluster.patch(
            shapes.api_version,
            shapes.kind,
            &changed.namespace,
            name,
            &cleared,
        );
    }
    apply(&changed, &after);
    changed.assert_no_changes();
    apply(&fresh, &after);
    let differences = objects
        .iter()
        .enumerate()
        .filter_map(|(index, (shapes, name))| {
            let [got, wanted] = [&changed, &fresh].map(|scene| shapes.content(scene, name));
            let is_cleared = index % 3 == 0;
            (got != wanted).then(|| {
                format!(
                    "{}\n{}\ncleared: {is_cleared}\n{got}\n{wanted}\n\n",
                    before[index], after[index]
                )
            })
        });
    let differences = String::from_iter(differences);
    assert!(differences.is_empty(), "seed {seed}:\n{differences}");
    for scene in [changed, fresh] {
        scene.go("destroy").ok();
    }
}

#[test]
fn going_from_any_shape_to_any_other_ends_as_a_fresh_apply_does() {
    let more = std::env::var("LODESTATE_TEST_SEEDS")
        .ok()
        .and_then(|it| it.parse().ok());
    (0..more.unwrap_or(2)).for_each(ends_as_a_new_one);
}

#[test]
fn one_of_two_exclusive_fields_replaces_the_other_whoever_set_it() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&manifests(
        "app",
        &[
            "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
              template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: web, readinessProbe: {httpGet: {port: 80}},
                env: [{name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]}}}}",
            "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: 80}]}}",
        ],
    )]);
    let mut container = scene.pod_spec("Deployment", "web")["containers"][0].take();
    let mut edited = container.clone();
    edited["env"] =
        json!([{"name": "KEY", "value": "by hand"}, {"name": "THEIRS", "value": "stays"}]);
    edited["readinessProbe"] = json!({"tcpSocket": {"port": 80}, "periodSeconds": 7});
    scene.change(
        "Deployment",
        "web",
        &json!({"spec": {"template": {"spec": {"containers": [edited]}}}}),
    );
    scene.change(
        "Service",
        "web",
        &json!({"spec": {"ports": [{"name": "http", "port": 81}, {"name": "theirs", "port": 82}]}}),
    );
    let generation = || {
        scene.get("Deployment", "web")["metadata"]["generation"]
            .as_u64()
            .unwrap()
    };
    let before = generation();
    scene.go("apply").ok().says("tcpSocket");
    scene.assert_no_changes();

    container["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "THEIRS", "value": "stays"}));
    container["readinessProbe"]["periodSeconds"] = 7.into();
    assert_eq!(
        scene.pod_spec("Deployment", "web")["containers"][0],
        container
    );
    assert_eq!(generation(), before + 1);
    let ports = scene.get("Service", "web")["spec"]["ports"].take();
    let mut numbers = Vec::from_iter(
        ports
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["port"].as_u64().unwrap()),
    );
    numbers.sort_unstable();
    assert_eq!(numbers, [80, 82]);
}

#[test]
fn only_what_the_project_had_set_leaves_with_it() {
    let Some(scene) = Scene::new(&[]) else { return };
    let with = |data: &str| crate::scene::map("settings", &format!("data: {{{data}}}"));
    scene.reach(&[&with("a: a, edited: a, cleared: a")]);
    let by_hand = scene.cluster.as_manager("kubectl-edit");
    by_hand.patch(
        "v1",
        "ConfigMap",
        &scene.namespace,
        "settings",
        &json!({"data": {"edited": "b", "theirs": "b"}}),
    );
    scene.reach(&[&with("a: a, cleared: a")]);
    scene.change(
        "ConfigMap",
        "settings",
        &json!({"metadata": {"managedFields": [{}]}}),
    );
    scene.reach(&[&with("a: b, cleared: a")]);
    scene.reach(&[&with("a: b")]);
    assert_eq!(scene.data("settings"), json!({"a": "b", "theirs": "b"}));
}

#[test]
fn an_object_moves_to_a_new_api_version_as_the_same_object() {
    let Some(scene) = Scene::new(&[]) else { return };
    let version = |name: &str, is_stored: bool, more: &str| {
        format!(
            "{{name: {name}, served: true, storage: {is_stored}, schema: {{openAPIV3Schema: {{type: object,
              properties: {{spec: {{type: object, properties: {{size: {{type: string}}, old: {{type: string}}, {more}}}}}}}}}}}}}"
        )
    };
    let with = |versions: &[String], version: &str, spec: &str| {
        let crd = format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.$NS.test}},
              spec: {{group: $NS.test, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{}]}}}}",
            versions.join(", ")
        );
        let widget = format!(
            "{{apiVersion: $NS.test/{version}, kind: Widget, metadata: {{name: one}}, spec: {{{spec}}}}}"
        );
        manifests("app", &[&crd, &widget])
    };
    scene.reach(&[&with(
        &[version("v1beta1", true, "")],
        "v1beta1",
        "size: small, old: x",
    )]);
    let both = [
        version("v1beta1", false, ""),
        version("v1", true, "mode: {type: string, default: closed}"),
    ];
    let moved = scene.reach(&[&with(&both, "v1", "size: large")]);
    moved.says("update Widget").never_says("create Widget");
    assert_eq!(
        scene.get("Widget", "one")["spec"],
        json!({"size": "large", "mode": "closed"})
    );
    scene.go("destroy --delete-data").ok();
}

#[test]
fn a_port_that_gets_a_name_keeps_its_node_port() {
    let Some(scene) = Scene::new(&[]) else { return };
    let node_port = |ports: &str| {
        let service = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{type: NodePort, ports: [{ports}]}}}}"
        );
        scene.reach(&[&manifests("app", &[&service])]);
        scene.get("Service", "web")["spec"]["ports"][0]["nodePort"].take()
    };
    assert_eq!(
        node_port("{port: 80}"),
        node_port("{name: a, port: 80}, {name: b, port: 81}")
    );
}

#[test]
fn an_adoption_that_meets_a_rival_shows_all_that_it_drops() {
    let Some(scene) = Scene::new(&[]) else { return };
    let deployment = |strategy: &str, variables: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web, namespace: $NS}}, spec: {{replicas: 0, {strategy} selector: {{matchLabels: {{a: b}}}},
              template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: web, image: web, {variables}}}]}}}}}}}}"
        )
    };
    scene
        .cluster
        .as_manager("helm")
        .apply_yaml(&scene.expand(&deployment("", "env: [{name: OLD, value: a}]")));
    scene.set(&[&manifests(
        "app",
        &[&deployment("strategy: {type: Recreate},", "")],
    )]);
    scene
        .go("apply --adopt")
        .ok()
        .says("OLD")
        .never_says("new plan");
    assert_eq!(
        scene.pod_spec("Deployment", "web")["containers"][0]["env"],
        Value::Null
    );
    scene.assert_no_changes();
}
