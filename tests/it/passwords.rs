//! Nothing silently replaces a live password.

use lodestate_testkit::snapshot_runs;
use serde_json::{Value, json};

use crate::scene::{Scene, VOLUME, chart, with, workload};

fn login(secret: &str) -> String {
    format!(
        "login: {{type: k8s.secret.v1, args: {{stringData: {{password: '${{{{ secrets.{secret} }}}}'}}}}}}"
    )
}

/// Sets the project to these `secrets`, with a login that uses `secret`.
fn set(scene: &Scene, secrets: &str, secret: &str) {
    scene.set_with_secrets(secrets, &[VOLUME, &login(secret)]);
}

fn live(scene: &Scene) -> Value {
    scene.get("Secret", "login")["data"].take()
}

#[test]
fn a_renamed_secret_keeps_its_value_or_is_refused() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, "old: {generate: password}", "old");
    scene.go("apply").ok();
    let first = live(&scene);

    set(&scene, "new: {generate: password}", "new");
    let refused = scene.go_without_writing("apply").fails();
    set(&scene, "new: {generate: password, renamedFrom: old}", "new");
    let renamed = scene.go("apply").ok();
    let listed = scene.go("secret list").ok();
    snapshot_runs("renamed_secret", &[refused, renamed, listed]);
    assert_eq!(live(&scene), first);

    // Another branch still has the old name, and the next drops `renamedFrom`.
    for name in ["old", "new"] {
        set(&scene, &format!("{name}: {{generate: password}}"), name);
        scene.go("apply").ok();
        assert_eq!(live(&scene), first);
    }
    set(
        &scene,
        "new: {generate: password}, old: {generate: password}",
        "new",
    );
    scene.go("apply").ok();
    let [new, old] = ["new", "old"].map(|name| scene.go(&format!("secret get {name}")).ok().stdout);
    assert_ne!(new, old, "a new secret has inherited the value of another");

    set(&scene, "next: {generate: password}", "next");
    scene.go("apply --replace=login").ok();
    assert_ne!(live(&scene), first);
    assert_eq!(scene.go("secret get new").ok().stdout, new);
}

#[test]
fn a_rename_after_a_destroy_is_refused_while_a_volume_is_kept() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, "old: {generate: password}", "old");
    scene.go("apply").ok();
    let first = live(&scene);
    scene.go("destroy").ok();
    set(&scene, "new: {generate: password}", "new");
    scene
        .go_without_writing("apply")
        .fails()
        .says("renamedFrom: old");
    set(&scene, "new: {generate: password, renamedFrom: old}", "new");
    scene.go("apply").ok();
    assert_eq!(live(&scene), first);
}

#[test]
fn another_source_keeps_the_value_or_is_refused() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, "db: {generate: password}", "db");
    scene.go("apply").ok();
    let first = live(&scene);

    scene.write("db.txt", "another-password\n");
    set(&scene, "db: {file: db.txt}", "db");
    scene
        .go_without_writing("apply")
        .fails()
        .says("secret get db");
    scene.write("db.txt", &scene.go("secret get db").ok().stdout);
    scene.go("apply").ok();
    assert_eq!(live(&scene), first);

    for (content, cause) in [
        ("", "is empty"),
        (" \n", "is empty"),
        ("$ANSIBLE_VAULT;1.1;AES256\n00", "encrypted"),
    ] {
        scene.write("db.txt", content);
        scene.go_without_writing("apply").fails().says(cause);
    }
    scene.write("db.txt", "two\nlines\n");
    scene.go("apply").ok();
    scene.write("db.txt", "two\r\nlines\r\n");
    scene.go_without_writing("apply").fails().says("line ends");
    set(&scene, "db: {generate: password}", "db");
    scene
        .go_without_writing("apply")
        .fails()
        .says("--replace=login");
}

#[test]
fn a_file_may_gain_and_lose_a_secret() {
    let file = |lines: &str| {
        format!(
            "file: {{type: k8s.secret.v1, args: {{stringData: {{conf: \"port: 1\\n{lines}\"}}}}}}"
        )
    };
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&file("")]);
    scene.reach(&[&file("session: ${{ secrets.password }}\\n")]);
    scene.reach(&[&file("mode: fast\\n")]);
}

#[test]
fn an_adoption_keeps_a_password_or_is_refused() {
    let Some(first) = Scene::new(&[]) else { return };
    set(&first, "db: {generate: password}", "db");
    first.go("apply").ok();
    let password = live(&first);

    // The project gets another name.
    let renamed = first.neighbour(&[]);
    let yaml =
        first
            .read("lodestate.yaml")
            .replacen(&format!("name: {}", first.name), "name: $NAME", 1);
    renamed.set_yaml(&yaml);
    let adopt = ["apply", "--yes", "--no-wait", "--adopt"];
    renamed.run(&adopt).fails().says("secret set db");
    renamed.edit("{generate: password}", "{env: DB}");
    renamed.set_env("DB", "another-password");
    renamed.run(&adopt).fails().says("is not the project's");
    renamed.set_env("DB", first.go("secret get db").ok().stdout.trim());
    renamed.run(&adopt).ok();
    assert_eq!(live(&first), password);
}

#[test]
fn a_certificate_authority_is_not_replaced_by_a_rename() {
    let certificate = |ca: &str| {
        format!(
            "cert: {{type: tls.certificate.v1, inputs: {{tlsIssuers: [{ca}]}}, args: {{dnsNames: [web.test]}}}}"
        )
    };
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&["ca: {type: tls.local-ca.v1}", &certificate("ca")]);
    let first = scene.get("Secret", "cert")["data"].take();
    scene.set(&["root: {type: tls.local-ca.v1}", &certificate("root")]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("renamedFrom");
    scene.reach(&[
        "root: {type: tls.local-ca.v1, renamedFrom: ca}",
        &certificate("root"),
    ]);
    assert_eq!(scene.get("Secret", "cert")["data"], first);
}

#[test]
fn a_generated_secret_says_that_other_settings_leave_it_as_it_is() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, "db: {generate: password}", "db");
    scene.go("apply").ok().never_says("keeps its value");
    for settings in ["generate: password, length: 40", "generate: hex"] {
        set(&scene, &format!("db: {{{settings}}}"), "db");
        scene
            .go_without_writing("apply")
            .ok()
            .says("`db` keeps its value");
    }
}

#[test]
fn a_secret_that_has_reached_a_protected_instance_is_never_dropped() {
    let user = "user: {type: k8s.config-map.v1, dependsOn: [login]}";
    let plain = "login: {type: k8s.secret.v1}";
    let Some(scene) = Scene::new(&[]) else { return };
    let protected = with("protect: true", user);
    scene.set_with_secrets("db: {generate: password}", &[&login("db"), &protected]);
    scene.go("apply").ok();
    let password = scene.go("secret get db").ok().stdout;

    scene.set(&[plain, &protected]);
    scene.go("apply --delete-data").ok().says("it is protected");
    assert_eq!(scene.go("secret get db").ok().stdout, password);
    assert_eq!(
        scene.go("secret list --json").ok().json(),
        json!([{"name": "db", "environment": null, "source": "generated", "retired": true}])
    );
    scene.set(&[plain, user]);
    scene.go("apply --delete-data").ok();
    scene.go("secret get db").fails();
}

#[test]
fn a_variable_beside_a_volume_keeps_its_password_wherever_it_comes_from() {
    let Some(scene) = Scene::new(&[]) else { return };
    let set = |password: &str| {
        let container =
            format!("container: {{image: db, environment: {{PASSWORD: '{password}'}}}}");
        let db = workload("db", &format!("{container}, storage: {{/data: 1Gi}}"));
        scene.set_with_secrets("a: {generate: password}, b: {generate: password}", &[&db]);
    };
    set("written-out-at-first");
    scene.go("apply").ok();
    for secret in ["a", "b"] {
        set(&format!("${{{{ secrets.{secret} }}}}"));
        let refusal = format!("would be replaced by the generated secret `{secret}`");
        scene.go_without_writing("apply").fails().says(&refusal);
        scene.go("apply --replace=db").ok();
    }
}

#[test]
fn a_chart_that_renames_its_secret_does_not_get_a_new_password_unasked() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[
        "{apiVersion: v1, kind: Secret, metadata: {name: {{ .Values.name }} }, stringData: {pw: {{ randAlpha 16 }} }}",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {selector: {matchLabels: {a: b}},
          template: {metadata: {labels: {a: b}}, spec: {volumes: [{name: d, persistentVolumeClaim: {claimName: volume}}],
            containers: [{name: db, image: db, env: [{name: PW, valueFrom: {secretKeyRef: {key: pw, name: {{ .Values.name }} }}}]}]}}}}",
    ]);
    scene.reach(&[VOLUME, &chart("name: one")]);
    scene.set(&[VOLUME, &chart("name: two")]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("the variable PW would be replaced");
    scene.go("apply --replace=app").ok();
}

#[test]
fn another_instance_does_not_take_a_volume_over_with_another_password() {
    let Some(scene) = Scene::new(&[]) else { return };
    let set = |name: &str| {
        let args = format!(
            "storage: {{/data: {{claim: volume}}}}, container: {{image: app, environment: {{P: '${{{{ secrets.{name} }}}}'}}}}"
        );
        scene.set_with_secrets(
            &format!("{name}: {{generate: password}}"),
            &[VOLUME, &workload(name, &args)],
        );
    };
    set("old");
    scene.go("apply").ok();
    set("new");
    scene
        .go_without_writing("apply")
        .fails()
        .says("where `old` has `old`");
    scene.edit("generate: password", "generate: password, renamedFrom: old");
    scene.go("apply").ok();
}
