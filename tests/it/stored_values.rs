//! Generated secrets and keys: each step in the life of one is in a plan.

use lodestate_testkit::snapshot_runs;

use crate::scene::{LOGIN, Scene, chart, map};

const AUTHORITY: &str = "ca: {type: tls.local-ca.v1}";

fn key_and_password(scene: &Scene) -> [String; 2] {
    ["output ca.caCertificate", "secret get password"].map(|line| scene.go(line).ok().stdout)
}

#[test]
fn a_key_and_a_password_are_retired_and_come_back_with_their_names() {
    let text = map("text", "");
    let Some(scene) = Scene::new(&[]) else { return };
    let stored = scene.reach(&[&text, AUTHORITY, LOGIN]);
    let first = key_and_password(&scene);
    let retired = scene.reach(&[&text]);
    scene.go_without_writing("apply").ok().says("No changes");
    let back = scene.reach(&[&text, AUTHORITY, LOGIN]);
    assert_eq!(key_and_password(&scene), first);
    snapshot_runs("retired_and_back", &[stored, retired, back]);

    scene.go("destroy").ok();
    scene.go("apply").ok();
    assert_eq!(key_and_password(&scene), first);
}

#[test]
fn only_delete_data_drops_them() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[AUTHORITY, LOGIN]);
    let first = key_and_password(&scene);
    scene.reach(&[]);
    let narrowed = scene.go("apply --delete-data=ca").ok();
    let bare = scene.go("apply --delete-data").ok();
    snapshot_runs("dropped", &[narrowed, bare]);
    scene.reach(&[AUTHORITY, LOGIN]);
    let second = key_and_password(&scene);
    assert!(first[0] != second[0] && first[1] != second[1]);
}

#[test]
fn a_change_to_outputs_alone_is_a_change() {
    let endpoint = |port| {
        format!("db: {{type: network.l4-endpoint.v1, args: {{endpoint: 'db.test:{port}'}}}}")
    };
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&endpoint(5432)]);
    scene.set(&[&endpoint(5433)]);
    scene
        .go("plan --detailed-exitcode")
        .code(2)
        .snapshot("outputs_alone");
    scene.go("apply").ok();
    assert_eq!(
        scene.go("output db.endpoint.port").ok().stdout.trim(),
        "5433"
    );
}

#[test]
fn a_charts_password_comes_back_with_a_secret_that_was_switched_off() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: '{{ .Values.a }}'}}",
        "{{ if .Values.db }}{apiVersion: v1, kind: Secret, metadata: {name: db},
           stringData: {password: {{ randAlpha 16 }} }}{{ end }}",
    ]);
    scene.reach(&[&chart("db: true")]);
    let password = scene.get("Secret", "db")["data"].take();
    scene.reach(&[&chart("db: false")]);
    scene.reach(&[&chart("db: false, a: later")]);
    assert!(!scene.has("Secret", "db"));
    scene.reach(&[&chart("db: true")]);
    assert_eq!(scene.get("Secret", "db")["data"], password);
}
