//! Input as people write it arrives in the cluster as they meant it.

use std::fs;

use lodestate_testkit::{Proxy, control_plane};
use serde_json::{Value, json};

use crate::manifests::{HEAD, instance, workload};
use crate::project;

const MANIFEST: &str = "---
# nothing here
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: text}
  immutable: no
  data: {greeting: grüß}
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: modes}
  spec:
    schedule: '@yearly'
    suspend: yes
    jobTemplate:
      spec:
        template:
          spec:
            restartPolicy: Never
            volumes: [{name: v, configMap: {name: text, defaultMode: 0644}}]
            containers:
            - &first
              name: first
              image: a:1
              args:
              - |
                two
                lines
            - {<<: *first, name: second, command: [cat, -]}
---
";

#[test]
fn manifests_mean_what_they_mean_to_kubectl_in_any_encoding() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(
        cluster,
        &format!("{HEAD}  app: {{type: k8s.manifests.v1, args: {{sources: [objects]}}}}\n"),
    );
    let file = project.write("objects/all.yaml", MANIFEST);
    let theirs = format!("{}-kubectl", project.namespace);
    cluster.create_namespace(&theirs);
    cluster
        .kubectl(&["apply", "-n", &theirs, "-f", file.to_str().unwrap()])
        .ok();

    let windows = format!("\u{feff}{}", MANIFEST.replace('\n', "\r\n"));
    fs::write(
        &file,
        windows
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    )
    .unwrap();
    project.apply();
    let objects = |namespace: &str| {
        let mut map = cluster.get("v1", "ConfigMap", namespace, "text").unwrap();
        [
            map["data"]["greeting"].take(),
            map["immutable"].take(),
            cluster
                .get("batch/v1", "CronJob", namespace, "modes")
                .unwrap()["spec"]
                .take(),
        ]
    };
    assert_eq!(objects(&project.namespace), objects(&theirs));
    for same in [windows.as_str(), MANIFEST] {
        fs::write(&file, same).unwrap();
        project.assert_no_changes();
    }
}

#[test]
fn text_stays_as_typed_and_large_integers_stay_exact() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let web = "  web:
    type: k8s.apps.workload.v1
    args:
      replicas: 0
      container:
        image: a:1
        environment: {PORT: 8080, DEBUG: true, VERSION: 1.10, ID: 007, COUNTRY: NO, BIG: 123456789012345678901234567890}
      spec: {template: {spec: {terminationGracePeriodSeconds: 9007199254740993}}}
";
    let project = project(cluster, &format!("{HEAD}{web}"));
    project.apply();
    let pod = cluster
        .get("apps/v1", "Deployment", &project.namespace, "web")
        .unwrap()["spec"]["template"]["spec"]
        .take();
    let variables = pod["containers"][0]["env"].as_array().unwrap().iter();
    let values: Value = variables
        .map(|it| (it["name"].as_str().unwrap(), it["value"].clone()))
        .collect();
    let typed = json!({"PORT": "8080", "DEBUG": "true", "VERSION": "1.10", "ID": "007", "COUNTRY": "NO", "BIG": "123456789012345678901234567890"});
    assert_eq!(values, typed);
    assert_eq!(
        pod["terminationGracePeriodSeconds"],
        9_007_199_254_740_993_u64
    );

    project.edit("DEBUG: true", "PORT: 1");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("PORT")
        .says("lodestate.yaml:12");
}

#[test]
fn derived_names_are_shortened_and_stay_the_same() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let long = "a".repeat(62);
    let kinds = [
        (1, "StatefulSet, storage: {/data: 1Gi}"),
        (2, "StatefulSet"),
        (3, "CronJob, schedule: '@yearly'"),
    ];
    let instances = kinds.map(|(nth, kind)| format!("  {long}{nth}: {{type: k8s.apps.workload.v1, wait: false, args: {{kind: {kind}, files: {{/a: b}}, container: {{image: 'a:1', port: 80}}}}}}\n"));
    let project = project(cluster, &format!("{HEAD}{}", instances.concat()));
    project.apply();
    let sets = cluster.list("apps/v1", "StatefulSet", &project.namespace);
    assert_eq!(
        sets.iter()
            .map(|set| set["metadata"]["name"].as_str().unwrap().len())
            .collect::<Vec<_>>(),
        [52, 52]
    );
    project.assert_no_changes();
}

#[test]
fn bad_names_and_clashes_are_errors_before_any_write() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, "");
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    let named =
        |kind, name: &str| format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}}}");
    let good = instance("good", "", &[&named("ConfigMap", "shared")]);
    for (object, message) in [
        (
            workload("StatefulSet", &"a".repeat(53), "", "args: []"),
            "a StatefulSet may have 52",
        ),
        (named("Service", &"a".repeat(64)), "a Service may have 63"),
        (
            named("ConfigMap", &"a".repeat(254)),
            "a ConfigMap may have 253",
        ),
        (named("Secret", "My_Keys"), "lower-case letters"),
        (
            named("ConfigMap", "shared, labels: {a: b}"),
            "`good` and `bad` both declare ConfigMap",
        ),
    ] {
        project.set_yaml(&format!(
            "{HEAD}{good}{}",
            instance("bad", "dependsOn: [good]", &[&object])
        ));
        project
            .run(&["apply", "--yes"])
            .fails()
            .says(message)
            .says("lodestate.yaml:7");
    }
    assert!(proxy.writes().is_empty());
}
