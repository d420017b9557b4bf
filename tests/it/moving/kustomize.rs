//! Kustomizations, built by the real `kustomize`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use lodestate_model::yaml::documents;
use lodestate_testkit::{Project, control_plane, run, tool};
use serde_json::json;

use super::{rendered, yaml};
use crate::{offline, project};

const WORKER: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, labels: {tier: back}}
spec:
  replicas: 0
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      containers: [{name: worker, image: worker, envFrom: [{configMapRef: {name: settings}}]}]
";

pub(super) fn instance(args: &str) -> String {
    yaml(&format!(
        "  app: {{type: k8s.kustomize.v1, args: {{path: overlay, {args}}}}}"
    ))
}

pub(super) fn lay_out(project: Project) -> Project {
    project.write("base/worker.yaml", WORKER);
    project.write("base/kustomization.yaml", "resources: [worker.yaml]");
    project.write("overlay/settings.env", "QUEUE=orders\n");
    project.write(
        "overlay/kustomization.yaml",
        "namePrefix: prod-\nresources: [../base]\nconfigMapGenerator: [{name: settings, envs: [settings.env]}]\n",
    );
    project
}

pub(super) fn append(project: &Project, path: &str, text: &str) {
    project.write(path, &(project.read(path) + text));
}

/// Puts a script called `name` first on the project's PATH.
pub(super) fn shim(project: &Project, name: &str, script: &str) {
    let path = project.write(&format!("../bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    project.set_env(
        "PATH",
        format!("{}:/usr/bin:/bin", path.parent().unwrap().display()),
    );
}

#[test]
fn the_objects_are_those_of_kustomize_build_whatever_names_a_file() {
    let project = lay_out(offline(&instance("")));
    let label =
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: worker, labels: {KEY: set}}}";
    for (path, text) in [
        (
            "part/kustomization.yml",
            "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, patches: [{path: p.yaml}]}",
        ),
        ("part/p.yaml", &label.replace("KEY", "part")),
        ("overlay/old.yaml", &label.replace("KEY", "old")),
        ("overlay/plugin/p.yaml", &label.replace("KEY", "plugin")),
        (
            "overlay/plugin.yaml",
            "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: plugin/p.yaml}",
        ),
        (
            "overlay/json.yaml",
            "- {op: replace, path: /spec/replicas, value: 3}",
        ),
        ("overlay/token.txt", "\u{FEFF}a\r\n"),
        (
            "overlay/copy.yaml",
            "{source: {kind: Deployment}, targets: [{select: {kind: Deployment}, fieldPaths: [metadata.labels.tier]}]}",
        ),
    ] {
        project.write(path, text);
    }
    append(
        &project,
        "overlay/kustomization.yaml",
        "namespace: $NS
components: [../part]
patchesStrategicMerge: [old.yaml]
patchesJson6902: [{target: {kind: Deployment, name: worker}, path: json.yaml}]
transformers: [plugin.yaml]
replacements: [{path: copy.yaml}]
secretGenerator: [{name: keys, files: [renamed=token.txt]}]
",
    );
    let built = run(Command::new(tool("kustomize"))
        .args(["build", "overlay"])
        .current_dir(project.dir()));
    let expected = documents("", built.ok().stdout.as_bytes()).unwrap();
    let kinds = ["ConfigMap", "Secret", "Deployment"];
    assert_eq!(
        Vec::from_iter(kinds.iter().flat_map(|kind| rendered(&project, kind))),
        expected
    );
    assert_eq!(
        expected[2]["metadata"]["labels"].as_object().unwrap().len(),
        4
    );
}

#[test]
fn origin_annotations_are_the_same_with_an_image_of_the_instance() {
    let [plain, overlaid] = ["", "images: [{name: worker, newTag: '2'}]"].map(|args| {
        let project = lay_out(offline(&instance(args)));
        append(
            &project,
            "overlay/kustomization.yaml",
            "buildMetadata: [originAnnotations]\n",
        );
        ["Deployment", "ConfigMap"]
            .map(|kind| rendered(&project, kind)[0]["metadata"]["annotations"].take())
    });
    assert_eq!(
        plain[0]["config.kubernetes.io/origin"],
        "path: ../base/worker.yaml\n"
    );
    assert_eq!(overlaid, plain);
}

#[test]
fn an_image_or_a_patch_applies_or_is_named() {
    let with = |args: &str| lay_out(offline(&instance(args)));
    let project = with(
        "images: [{name: worker, newName: example/worker, newTag: 1.10}], patches: [
          {target: {labelSelector: tier=back}, patch: {metadata: {annotations: {team: shop}}}},
          {target: {kind: Deployment, name: worker}, patch: [{op: replace, path: /metadata/annotations, value: {only: this}}]},
          {target: {kind: ConfigMap}, patch: {$patch: delete}}]",
    );
    let worker = &rendered(&project, "Deployment")[0];
    assert_eq!(
        worker["spec"]["template"]["spec"]["containers"][0]["image"],
        "example/worker:1.10"
    );
    assert_eq!(worker["metadata"]["annotations"], json!({"only": "this"}));
    assert!(rendered(&project, "ConfigMap").is_empty());

    for (args, words) in [
        (
            "images: [{name: work, newName: worker}]",
            "`work` matches no image of the kustomization, which has `worker`",
        ),
        (
            "patches: [{target: {kind: Deployment, name: web}, patch: {spec: {replicas: 1}}}]",
            "{kind: Deployment, name: web} matches no object of the kustomization, which has Deployment prod-worker",
        ),
        (
            "patches: [{patch: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}}]",
            "web",
        ),
    ] {
        with(args)
            .run(&["render"])
            .fails()
            .says(words)
            .says("lodestate.yaml:");
    }
}

#[test]
fn a_result_is_reused_until_an_input_changes_and_a_broken_one_prunes_nothing() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = lay_out(project(cluster, &instance("")));
    project.apply();
    shim(
        &project,
        "kustomize",
        "echo 'Error: it was run' >&2; exit 1",
    );
    project.write("overlay/README.md", "No kustomization names this.");
    project.assert_no_changes();
    append(&project, "base/worker.yaml", "  minReadySeconds: 1\n");
    project.run(&["plan"]).fails().says("kustomize: it was run");
    fs::remove_file(project.root().join("bin/kustomize")).unwrap();

    project.write("overlay/settings.env", "QUEUE=mails\n");
    project
        .apply()
        .says("in place of prod-settings-")
        .says(r#""orders" → "mails""#);
    let queues = || {
        let maps = cluster.list("v1", "ConfigMap", &project.namespace);
        Vec::from_iter(
            maps.iter()
                .filter_map(|it| it["data"].get("QUEUE").cloned()),
        )
    };
    assert_eq!(queues(), ["mails"]);

    let refused = |words: &str| {
        drop(
            project
                .run(&["apply", "--yes"])
                .fails()
                .says(words)
                .never_says("lodestate-private"),
        )
    };
    project.write("base/worker.yaml", "# The build has failed.\n");
    refused("base/worker.yaml is empty");
    project.write("base/worker.yaml", "kind: Deployment\n  a: b\n");
    refused("base/worker.yaml:2");
    fs::remove_dir_all(project.dir().join("base")).unwrap();
    refused("overlay/kustomization.yaml names base, which does not exist");
    project.write(
        "overlay/kustomization.yaml",
        "resources: []\nnamePrefix: prod-",
    );
    refused("gives no object");
    fs::remove_dir_all(project.dir().join("overlay")).unwrap();
    refused("overlay does not exist");
    assert_eq!(queues(), ["mails"]);
    project.run(&["rollback", "--yes"]).ok();
    assert_eq!(queues(), ["orders"]);
}

#[test]
fn files_outside_a_kustomization_need_consent_and_links_stay_in_the_project() {
    let project = lay_out(offline(&instance("")));
    project.write(
        "overlay/kustomization.yaml",
        "resources: [../base/worker.yaml]",
    );
    project
        .run(&["render"])
        .fails()
        .says("'base/worker.yaml' is not in or below 'overlay'")
        .says("loadRestrictor: none");
    project.set_yaml(&instance("loadRestrictor: none"));
    assert_eq!(rendered(&project, "Deployment").len(), 1);

    project.write("../token", "hunter2");
    symlink("../../token", project.dir().join("overlay/link")).unwrap();
    append(
        &project,
        "overlay/kustomization.yaml",
        "\nconfigMapGenerator: [{name: a, files: [link]}]",
    );
    project
        .run(&["render"])
        .fails()
        .says("overlay/link leaves the project");
}

#[test]
fn a_remote_base_is_pinned_by_its_commit() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = lay_out(project(cluster, &instance("")));
    let commit = |replicas: &str| {
        project.write(
            "../upstream/deploy/kustomization.yaml",
            "resources: [worker.yaml]",
        );
        project.write(
            "../upstream/deploy/worker.yaml",
            &WORKER.replace("tier: back", &format!("tier: {replicas}")),
        );
        let script = "git init -qb main && git add . && git -c user.name=a -c user.email=a@shop.test commit -qm a";
        run(Command::new("sh")
            .args(["-c", script])
            .current_dir(project.root().join("upstream")))
        .ok();
    };
    commit("first");
    let cache = project.root().join("cache");
    project.set_env("LODESTATE_CACHE", &cache);
    shim(
        &project,
        "kustomize",
        &format!("exec {} \"$@\"", tool("kustomize").display()),
    );
    let url = format!(
        "file://{}/upstream//deploy?ref=main",
        project.root().display()
    );
    project.write(
        "overlay/kustomization.yaml",
        &format!("resources: ['{url}']"),
    );
    project.apply();
    assert!(project.read("lodestate.lock").contains("upstream#main"));

    commit("second");
    fs::remove_dir_all(&cache).unwrap();
    project.assert_no_changes();
    project
        .run(&["apply", "--yes", "--repin"])
        .ok()
        .says(r#""first" → "second""#);
    fs::remove_dir_all(project.root().join("upstream")).unwrap();
    project.assert_no_changes();
    project
        .run(&["rollback", "--yes"])
        .ok()
        .says(r#""second" → "first""#);
}

#[test]
fn a_value_that_the_server_assigns_reaches_a_generated_object() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let patch = "patches: [{target: {kind: ConfigMap}, patch: {data: {AT: '${{ door.objects.Service.door.spec.clusterIP }}'}}}]";
    let door =
        "{apiVersion: v1, kind: Service, metadata: {name: door}, spec: {ports: [{port: 80}]}}";
    let project = lay_out(project(
        cluster,
        &(instance(patch) + &crate::manifests::instance("door", "", &[door])),
    ));
    project.apply();
    let address = &cluster
        .get("v1", "Service", &project.namespace, "door")
        .unwrap()["spec"]["clusterIP"];
    let maps = cluster.list("v1", "ConfigMap", &project.namespace);
    assert_eq!(
        Vec::from_iter(maps.iter().filter_map(|it| it["data"].get("AT"))),
        [address]
    );
    project.assert_no_changes();
}

#[test]
fn the_paths_in_a_folder_of_transformers_start_at_its_user_and_fields_have_any_case() {
    let project = offline(&instance(""));
    let transformer =
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: patch.yaml}";
    for (path, text) in [
        (
            "kustomization.yaml",
            "{resources: [worker.yaml], transformers: [shared], configmapGenerator: [{name: settings, envs: [a.env]}]}",
        ),
        ("worker.yaml", WORKER),
        ("a.env", "QUEUE=mail"),
        (
            "patch.yaml",
            "{apiVersion: apps/v1, kind: Deployment, metadata: {name: worker}, spec: {replicas: 7}}",
        ),
        ("shared/kustomization.yaml", "resources: [transformer.yaml]"),
        ("shared/transformer.yaml", transformer),
    ] {
        project.write(&format!("overlay/{path}"), text);
    }
    project
        .run(&["render"])
        .ok()
        .says("replicas: 7")
        .says("QUEUE: mail");
}
