//! Seeded tests that the cluster ends up as the project says, whatever happened on the way.

use std::collections::{BTreeMap, BTreeSet};

use lodestate_testkit::{Action, Cluster, Moment, Project, Proxy, control_plane};
use serde_json::{Value, json};

use crate::{project, scene::Scene};

const APPLY: &[&str] = &["apply", "--yes", "--no-wait"];
const DESTROY: &[&str] = &["destroy", "--yes", "--no-wait"];

const MIXED: &str = r#"
name: $NAME
namespace: $NS
secrets: {token: {generate: password}}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  keys: {type: k8s.secret.v1, args: {stringData: {token: "${{ secrets.token }}"}}}
"#;

/// Instances that come and go, each with the objects that it makes.
const OPTIONAL: &[(&str, &[&str])] = &[
    (
        "  web: {type: k8s.apps.workload.v1, dependsOn: [keys], args: {replicas: 0, container: {image: a, port: 80}}}\n",
        &["Deployment web", "Service web"],
    ),
    (
        "  away: {type: k8s.config-map.v1, args: {namespace: $NS-away, data: {a: b}}}\n",
        &["ConfigMap away", "Namespace $NS-away"],
    ),
    (
        "  role: {type: k8s.manifests.v1, args: {objects: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}]}}\n",
        &["ClusterRole $NS"],
    ),
    (
        "  tweak: {type: k8s.config-map.v1, args: {mode: patch, namespace: default, name: $NS, data: {old: ours, new: ours}}}\n",
        &[],
    ),
];

/// The live objects that carry the project's label, of the kinds that these tests make.
fn labelled(cluster: &Cluster, project: &Project) -> Vec<(String, Value)> {
    let kinds = [
        ("Namespace", "/api/v1/namespaces"),
        ("ConfigMap", "/api/v1/configmaps"),
        ("Secret", "/api/v1/secrets"),
        ("Service", "/api/v1/services"),
        ("Deployment", "/apis/apps/v1/deployments"),
        (
            "ClusterRole",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        ),
    ];
    let list = |(kind, path)| {
        let url = format!(
            "{path}?labelSelector=lodestate.dev/project={}",
            project.name
        );
        let items = cluster.request("GET", &url, None).1["items"]
            .as_array()
            .unwrap()
            .clone();
        let live = items
            .into_iter()
            .filter(|item| item["metadata"]["deletionTimestamp"].is_null());
        live.map(move |item| {
            (
                format!("{kind} {}", item["metadata"]["name"].as_str().unwrap()),
                item,
            )
        })
    };
    kinds.into_iter().flat_map(list).collect()
}

/// Kills a command at each of its writes in turn, on a new project every time, and then
/// applies another.
fn survives_every_kill(command: &[&str], moment: Moment, seed: u64) {
    let Some(cluster) = control_plane() else {
        return;
    };
    let proxy = Proxy::new(cluster);
    let mut random = fastrand::Rng::with_seed(seed);
    let with = |parts: &[&(&str, &[&str])]| {
        MIXED.to_owned() + &parts.iter().map(|part| part.0).collect::<String>()
    };
    for nth in 1.. {
        let project = project(cluster, &with(&OPTIONAL.iter().collect::<Vec<_>>()));
        let namespace = &project.namespace;
        let theirs = json!({"old": "theirs", "other": "theirs"});
        cluster.create(&json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": namespace, "namespace": "default"}, "data": theirs,
        }));
        if command == DESTROY {
            project.run(APPLY).ok();
        }
        if !project.kill_at_write(&proxy, nth, moment, command) {
            assert!(nth > 10, "only {nth} writes");
            break;
        }
        // This stands for the time in which the lease expires; another test waits that out.
        cluster.delete(
            "coordination.k8s.io/v1",
            "Lease",
            "lodestate",
            &format!("lodestate-{}", project.name),
        );
        let token = || {
            cluster
                .get("v1", "Secret", namespace, "keys")
                .map(|secret| secret["data"]["token"].clone())
        };
        let token_before = token();

        let staying: Vec<_> = OPTIONAL.iter().filter(|_| random.u8(..3) == 0).collect();
        project.set_yaml(&(with(&staying) + "  late: {type: k8s.config-map.v1}\n"));
        project.run(APPLY).ok();

        let case = format!("killed at write {nth}:\n{}", project.read("lodestate.yaml"));
        let always = ["Namespace $NS", "Secret keys", "ConfigMap late"];
        let wanted = staying
            .iter()
            .flat_map(|part| part.1)
            .chain(&always)
            .map(|object| project.expand(object));
        let found = labelled(cluster, &project)
            .into_iter()
            .map(|(object, _)| object);
        assert_eq!(found.collect::<BTreeSet<_>>(), wanted.collect(), "{case}");
        assert!(
            token_before.is_none() || token_before == token(),
            "the secret changed, {case}"
        );
        let patched = json!({"old": "ours", "new": "ours", "other": "theirs"});
        let is_patched = staying.iter().any(|part| part.0.contains("patch"));
        let data = &cluster
            .get("v1", "ConfigMap", "default", namespace)
            .unwrap()["data"];
        assert_eq!(data, if is_patched { &patched } else { &theirs }, "{case}");
        project.assert_no_changes();
    }
}

// A kill before a write leaves much the same as one after the write before it.
#[test]
#[cfg(feature = "slow-tests")]
fn an_apply_killed_before_any_write_leaves_no_orphan() {
    survives_every_kill(APPLY, Moment::Before, 1);
}

#[test]
fn an_apply_killed_after_any_write_leaves_no_orphan() {
    survives_every_kill(APPLY, Moment::After, 2);
}

#[test]
#[cfg(feature = "slow-tests")]
fn a_destroy_killed_before_any_write_leaves_no_orphan() {
    survives_every_kill(DESTROY, Moment::Before, 3);
}

#[test]
fn a_destroy_killed_after_any_write_leaves_no_orphan() {
    survives_every_kill(DESTROY, Moment::After, 4);
}

/// Instances of ConfigMaps: each name with its value.
type Layout = BTreeMap<String, BTreeMap<String, u32>>;

fn yaml_of(layout: &Layout) -> String {
    let instance = |(name, maps): (&String, &BTreeMap<String, u32>)| {
        let map = |(name, value): (&String, &u32)| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value.to_string()}});
        let objects: Vec<_> = maps.iter().map(map).collect();
        format!(
            "  {name}: {{type: k8s.manifests.v1, args: {{objects: {}}}}}\n",
            json!(objects)
        )
    };
    let head = "name: $NAME\nnamespace: $NS\ndefaults: {k8sCluster: cluster}\ninstances:\n  cluster: {type: k8s.existing-cluster.v1}\n";
    head.to_owned() + &layout.iter().map(instance).collect::<String>()
}

#[test]
fn two_hundred_objects_converge_while_a_fifth_of_all_requests_fail() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let layout = |value, count| -> Layout {
        let maps = |app| {
            (0..count)
                .map(|index| (format!("map-{app}-{index}"), value))
                .collect()
        };
        (0..20)
            .map(|app| (format!("app-{app}"), maps(app)))
            .collect()
    };
    let project = project(cluster, "");
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    proxy.fail_randomly(7, 0.2);
    for (value, count) in [(1, 10), (2, 6)] {
        project.set_yaml(&yaml_of(&layout(value, count)));
        project.apply();
        let maps = labelled(cluster, &project)
            .into_iter()
            .filter(|(name, _)| name.starts_with("ConfigMap"));
        let values: Vec<_> = maps.map(|(_, map)| map["data"]["value"].clone()).collect();
        assert_eq!(values, vec![json!(value.to_string()); 20 * count]);
    }
    proxy.rule(|_| Action::Pass);
    project.assert_no_changes();
}

/// Adds, renames, moves, changes or removes something.
fn mutate(layout: &mut Layout, random: &mut fastrand::Rng, fresh: &str) {
    let pick = |names: Vec<String>, random: &mut fastrand::Rng| random.choice(names);
    let instance = pick(layout.keys().cloned().collect(), random);
    let map = instance
        .as_ref()
        .and_then(|name| pick(layout[name].keys().cloned().collect(), random));
    match (random.u8(..8), instance, map) {
        (0, Some(instance), _) => drop(layout.remove(&instance)),
        (1, Some(instance), _) => {
            let maps = layout.remove(&instance).unwrap();
            layout.insert(fresh.to_owned(), maps);
        }
        (2, Some(instance), Some(map)) => drop(layout.get_mut(&instance).unwrap().remove(&map)),
        (3, Some(instance), Some(map)) => {
            *layout.get_mut(&instance).unwrap().get_mut(&map).unwrap() += 1
        }
        (4, Some(instance), Some(map)) => {
            let value = layout.get_mut(&instance).unwrap().remove(&map).unwrap();
            let other = pick(layout.keys().cloned().collect(), random).unwrap();
            layout.get_mut(&other).unwrap().insert(map, value);
        }
        (5 | 6, Some(instance), _) => drop(
            layout
                .get_mut(&instance)
                .unwrap()
                .insert(fresh.to_owned(), 0),
        ),
        _ => drop(layout.insert(fresh.to_owned(), [(fresh.to_owned(), 0)].into())),
    }
    layout.retain(|_, maps| !maps.is_empty());
}

#[test]
fn after_any_sequence_of_edits_the_cluster_matches_and_nothing_foreign_is_touched() {
    let Some(cluster) = control_plane() else {
        return;
    };
    for seed in 0..3 {
        let project = project(cluster, "");
        let mut random = fastrand::Rng::with_seed(seed);
        cluster.create_namespace(&project.namespace);
        // It carries our marks, as a controller's copy would.
        let foreign = cluster.create(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
                "name": "foreign", "namespace": project.namespace,
                "labels": {"lodestate.dev/project": project.name},
                "annotations": {"lodestate.dev/owner": format!("lodestate/{}", project.name)},
            }}),
        );
        let mut layout = Layout::new();
        let mut uids = BTreeMap::new();
        for round in 0..10 {
            for edit in 0..random.u8(1..5) {
                mutate(&mut layout, &mut random, &format!("n{round}-{edit}"));
            }
            project.set_yaml(&yaml_of(&layout));
            project.apply();

            let case = format!("seed {seed}, round {round}");
            let mut live: BTreeMap<_, _> = labelled(cluster, &project).into_iter().collect();
            let untouched = live.remove("ConfigMap foreign").unwrap();
            assert_eq!(untouched["metadata"], foreign["metadata"], "{case}");
            let wanted = layout
                .values()
                .flatten()
                .map(|(name, value)| (format!("ConfigMap {name}"), json!(value.to_string())));
            let found = live
                .iter()
                .map(|(name, map)| (name.clone(), map["data"]["value"].clone()));
            assert_eq!(
                found.collect::<BTreeMap<_, _>>(),
                wanted.collect(),
                "{case}"
            );
            for (name, map) in live {
                let uid = map["metadata"]["uid"].clone();
                assert_eq!(*uids.entry(name).or_insert(uid.clone()), uid, "{case}");
            }
            project.assert_no_changes();
        }
    }
}

#[test]
fn a_value_that_looks_like_a_placeholder_is_written_once_its_dependency_is_applied() {
    // The Service's address is not known in the plan, and the map uses no output that holds it.
    let api =
        "api: {type: k8s.apps.workload.v1, args: {replicas: 0, container: {image: api, port: 80}}}";
    let limits = "limits: {type: k8s.config-map.v1, inputs: {namespace: api.namespace}, args: {data: {FILES: '65535'}}}";
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[api, limits]);
    assert_eq!(scene.get("ConfigMap", "limits")["data"]["FILES"], "65535");
}
