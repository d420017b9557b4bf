//! Files that the real `sops` has encrypted.

use std::{fs, path::Path, process::Command};

use age::secrecy::ExposeSecret;
use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{Cluster, Project, control_plane, run, tool, wait_for};
use serde_json::Value;

use super::{
    kustomize::{append, instance, lay_out, shim},
    rendered, yaml,
};
use crate::{offline, project};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db-worker}\nstringData: {user: worker, password: hush-manifest}\n";
const ONLY_DATA: &[&str] = &["--encrypted-regex", "^(data|stringData)$"];

/// A project, with the key that its files are encrypted for.
struct Vault {
    project: Project,
    recipient: String,
}

impl Vault {
    fn new(project: Project) -> Self {
        let key = new_key();
        project.set_env("SOPS_AGE_KEY", key.to_string().expose_secret());
        let recipient = key.to_public().to_string();
        Self { project, recipient }
    }

    fn write(&self, path: &str, text: &str, flags: &[&str]) {
        let path = self.project.write(path, text);
        let mut sops = Command::new(tool("sops"));
        sops.args(["encrypt", "--in-place", "--age", &self.recipient]);
        run(sops.args(flags).arg(path).current_dir(self.project.dir())).ok();
    }
}

#[expect(deprecated, reason = "it is the sort of key that users have")]
fn new_key() -> age::x25519::Identity {
    age::x25519::Identity::generate()
}

/// The decoded data of the one Secret whose name starts so.
#[track_caller]
fn data(cluster: &Cluster, project: &Project, start: &str, key: &str) -> String {
    let mut all = cluster.list("v1", "Secret", &project.namespace);
    all.retain(|it| it["metadata"]["name"].as_str().unwrap().starts_with(start));
    assert_eq!(all.len(), 1, "{start}");
    String::from_utf8(
        STANDARD
            .decode(all[0]["data"][key].as_str().unwrap())
            .unwrap(),
    )
    .unwrap()
}

/// The files under `folder` that have `text`.
fn files_with(text: &str, folder: &Path) -> String {
    run(Command::new("grep").args(["-rls", text]).arg(folder)).stdout
}

#[test]
fn every_sort_of_input_is_decrypted_and_nothing_of_it_is_shown_or_left() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/charts/web");
    let instances = format!(
        "  plain: {{type: k8s.manifests.v1, args: {{sources: [manifests]}}}}
  site: {{type: k8s.helm-chart.v1, args: {{chart: {{path: {chart}}}, valuesFiles: [values.yaml]}}}}
  web:
    type: k8s.apps.workload.v1
    args:
      replicas: 0
      files: {{/etc/app.bin: {{from: app.bin}}, /etc/app.ini: {{from: app.ini}}, /sealed: {{from: app.ini, decrypt: false}}}}
      container:
        image: web
        envFile: web.env
        environment: {{A: '${{{{ secrets.nested }}}}', B: '${{{{ secrets.variable }}}}', C: '${{{{ secrets.absent }}}}'}}
secrets:
  nested: {{sops: all.json, key: 'db.users[0].pin'}}
  variable: {{sops: web.env, key: TOKEN}}
  absent: {{sops: all.json, key: nothing, optional: true}}
"
    );
    let vault = Vault::new(lay_out(project(cluster, &(instance("") + &instances))));
    let project = &vault.project;
    vault.write("manifests/db.yaml", SECRET, ONLY_DATA);
    let map =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: whole}, data: {url: hush-whole-1}}";
    vault.write("manifests/whole.yaml", map, &[]);
    vault.write(
        "values.yaml",
        "token: hush-token\ngreeting: hush-greeting\nreplicas: 0\n",
        &[],
    );
    vault.write("web.env", "TOKEN=\"hush env\"\nWORD=hush #one\\ntwo\n", &[]);
    vault.write("app.bin", "hush-binary\n", &[]);
    vault.write("app.ini", "[db]\nword = hush-ini\n", &[]);
    vault.write(
        "all.json",
        r#"{"db": {"users": [{"pin": "hush-json"}]}}"#,
        &[],
    );
    vault.write("overlay/db.yaml", SECRET, ONLY_DATA);
    vault.write("overlay/keys.env", "KEY=hush-generated\n", &[]);
    vault.write("overlay/settings.env", "QUEUE=hush-queue\n", &[]);
    project.write(
        "overlay/kustomization.yaml",
        &project
            .read("overlay/kustomization.yaml")
            .replace("../base", "../base, db.yaml"),
    );
    append(
        project,
        "overlay/kustomization.yaml",
        "secretGenerator: [{name: keys, envs: [keys.env]}]\n",
    );
    // As git checks it out on Windows.
    project.write("web.env", &project.read("web.env").replace('\n', "\r\n"));

    let silent = |args: &[&str]| {
        project
            .run(args)
            .ok()
            .never_says("hush")
            .never_says("aHVzaC")
    };
    silent(&["render"])
        .says("name: whole")
        .says("image: worker");
    silent(&["plan", "--verbose", "--out", "plan"])
        .says("ConfigMap")
        .says("prod-worker");
    silent(&["apply", "--yes", "--json", "--debug"]);
    for (start, key, expected) in [
        ("db", "password", "hush-manifest"),
        ("prod-db", "password", "hush-manifest"),
        ("prod-keys-", "KEY", "hush-generated"),
        ("site", "token", "hush-token"),
        ("web-env-file-", "TOKEN", "hush env"),
        ("web-env-file-", "WORD", "hush #one\ntwo"),
        ("web-files-etc-app-bin", "app.bin", "hush-binary\n"),
        (
            "web-files-etc-app-ini",
            "app.ini",
            "[db]\nword = hush-ini\n",
        ),
    ] {
        assert_eq!(data(cluster, project, start, key), expected);
    }
    let variables = rendered(project, "Secret")
        .into_iter()
        .map(|mut it| it["data"].take());
    let variables = variables
        .filter(|it| it["web.A"].is_string())
        .collect::<Vec<Value>>();
    assert_eq!(
        variables,
        [
            serde_json::json!({"web.A": STANDARD.encode("hush-json"), "web.B": STANDARD.encode("hush env")})
        ]
    );
    assert!(rendered(project, "ConfigMap").iter().any(|it| {
        it["data"]["sealed"]
            .as_str()
            .is_some_and(|it| it.contains("ENC["))
    }));
    project.assert_no_changes();

    // The old value is in the cluster alone by now.
    vault.write(
        "manifests/whole.yaml",
        &map.replace("whole-1", "whole-2"),
        &[],
    );
    vault.write(
        "values.yaml",
        "token: hush-token\ngreeting: hush-other\nreplicas: 0\n",
        &[],
    );
    vault.write("overlay/settings.env", "QUEUE=hush-another\n", &[]);
    vault.write(
        "manifests/db.yaml",
        &SECRET.replace("hush-manifest", "hush-rotated"),
        ONLY_DATA,
    );
    silent(&["apply", "--yes", "--verbose"])
        .says("data.url")
        .says("data.QUEUE");
    silent(&["history", "2"]);
    silent(&["output", "--json"]);
    silent(&["rollback", "--yes"]).says("keeps today's credentials in password");
    assert_eq!(data(cluster, project, "db", "password"), "hush-rotated");
    assert_eq!(files_with("hush", project.root()), "");
}

#[test]
fn a_file_that_cannot_be_trusted_or_opened_fails_before_any_write() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let manifests = "  app: {type: k8s.manifests.v1, args: {sources: [db.yaml]}}";
    let vault = Vault::new(project(cluster, &yaml(manifests)));
    let project = &vault.project;
    vault.write("db.yaml", SECRET, ONLY_DATA);
    project.apply();
    let good = project.read("db.yaml");
    let refused = |text: &str, words: &str| {
        project.write("db.yaml", text);
        project
            .run(&["apply", "--yes"])
            .fails()
            .says("db.yaml")
            .says(words)
            .never_says("hush");
        assert_eq!(data(cluster, project, "db", "password"), "hush-manifest");
    };
    refused(
        &good.replace("name: db", "name: other"),
        "its MAC does not match",
    );
    refused(
        &good.replace("stringData:\n", "stringData:\n    added: hush-added\n"),
        "a value in it is not encrypted",
    );
    refused(
        &good.replace(
            "stringData:\n",
            "<<<<<<< ours\nword: hush-ours\n=======\nstringData:\n",
        ),
        "db.yaml:",
    );
    refused(
        &good[..good.find("sops:").unwrap()],
        "would be deployed as ciphertext",
    );
    project.set_env("SOPS_AGE_KEY", "hush-no-key");
    refused(&good, "none of your keys opens it");
    project.run(&["validate"]).ok();

    project.write("overlay/db.yaml", &good[..good.find("sops:").unwrap()]);
    project.set_yaml(&instance(""));
    for kustomization in [
        "resources: [db.yaml]",
        "secretGenerator: [{name: db, files: [db.yaml]}]",
    ] {
        project.write("overlay/kustomization.yaml", kustomization);
        project
            .run(&["plan"])
            .fails()
            .says("would be deployed as ciphertext");
    }
}

#[test]
fn what_a_killed_run_has_left_for_kustomize_goes_with_the_next() {
    let vault = Vault::new(lay_out(offline(&instance(""))));
    let project = &vault.project;
    vault.write("overlay/settings.env", "QUEUE=hush-$NS\n", &[]);
    let noted = project.root().join("noted");
    let script = format!(
        "echo \"$2\" >{0}.new; mv {0}.new {0}; while kill -0 $PPID; do sleep 0.1; done",
        noted.display()
    );
    shim(project, "kustomize", &script);
    let running = project.spawn(&["render"]);
    let folder = wait_for("kustomize", || fs::read_to_string(&noted).ok());
    let folder = Path::new(folder.trim());
    assert!(folder.starts_with("/dev/shm") || !Path::new("/dev/shm").exists());

    project.run(&["validate"]).ok();
    assert_ne!(
        files_with("hush", folder),
        "",
        "a live run keeps its folder"
    );
    running.kill();
    project.run(&["validate"]).ok();
    assert!(!folder.exists());
}
