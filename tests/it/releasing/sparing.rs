//! A rollback keeps today's data and secrets.

use serde_json::json;

use super::{holds, paged, secret, stored};
use crate::scene::{CRD, LOGIN, PVC, Scene, VOLUME, WIDGETS, manifests, map, workload};

#[test]
fn volumes_and_generated_secrets_that_the_target_lacks_are_kept() {
    let page = map("page", "data: {word: one}");
    let Some(scene) = Scene::new(&[&page]) else {
        return;
    };
    scene.go("apply").ok();
    scene.reach(&[&page, VOLUME, LOGIN]);
    let volume = scene.uid(PVC, "volume");
    let password = secret(&scene, "login", "password");

    scene.go("rollback --yes").ok().says("keep");
    assert!(!scene.has("Secret", "login"));
    scene.go("apply").ok();
    assert_eq!(scene.uid(PVC, "volume"), volume);
    assert_eq!(secret(&scene, "login", "password"), password);
}

#[test]
fn a_volume_that_has_grown_keeps_its_size_and_the_rest_goes_back() {
    let volume =
        "volume: {type: k8s.persistent-volume-claim.v1, args: {size: 1Gi, storageClassName: $NS}}";
    let Some(scene) = paged(&[volume]) else {
        return;
    };
    scene.given(
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS},
          provisioner: none.test/none, allowVolumeExpansion: true}",
    );
    scene.cluster.volume(&scene.namespace);
    scene.apply();
    scene.edit("1Gi", "2Gi");
    scene.go("apply --var word=two").ok();

    scene
        .go("rollback --yes --no-wait")
        .ok()
        .says("keeps its size");
    let size = scene.get(PVC, "volume")["spec"]["resources"]["requests"]["storage"].take();
    assert_eq!([size, scene.data("page")["word"].take()], ["2Gi", "one"]);
}

#[test]
fn a_secret_from_outside_keeps_todays_value_and_a_retired_one_is_refused() {
    let Some(scene) = Scene::new(&[]) else { return };
    let release = |word: &str, password: &str| {
        let page = map("page", &format!("data: {{word: {word}}}"));
        scene.set_with_secrets("password: {env: PASSWORD}", &[&page, LOGIN]);
        scene.edit(
            "password: {generate: password}",
            "password: {env: PASSWORD}",
        );
        scene.set_env("PASSWORD", password);
        scene.go("apply").ok();
    };
    release("one", "the-old-value");
    release("two", "the-new-value");

    scene.set_env("PASSWORD", "the-old-value");
    scene
        .go_without_writing("rollback --yes")
        .code(1)
        .says("has been changed since");
    scene.set_env("PASSWORD", "the-new-value");
    scene.go("rollback --yes").ok().says("keeps today's value");
    assert_eq!(scene.data("page")["word"], "one");
    assert_eq!(secret(&scene, "login", "password"), "the-new-value");
}

#[test]
fn a_generated_secret_that_was_rotated_by_a_new_name_stays_rotated() {
    let Some(scene) = Scene::new(&[]) else { return };
    for name in ["first", "second"] {
        let login = LOGIN.replace("secrets.password", &format!("secrets.{name}"));
        let page = map("page", &format!("data: {{word: {name}}}"));
        let declared = format!("{name}: {{generate: password}}");
        scene.set_with_secrets(&declared, &[&page, &login]);
        scene.go("apply --replace").ok();
    }
    let today = secret(&scene, "login", "password");
    let more = LOGIN
        .replace("login", "more")
        .replace("secrets.password", "secrets.second");
    scene.edit("  login:", &format!("  {more}\n  login:"));
    scene.go("apply").ok();
    scene
        .go("rollback 1 --yes")
        .ok()
        .says("`second` has taken the place of `first`");
    scene.go("apply").ok();
    scene.go("rollback 4 --yes").ok();
    assert_eq!(scene.data("page")["word"], "first");
    assert_eq!(secret(&scene, "login", "password"), today);
}

#[test]
fn credentials_that_are_written_out_or_passed_as_vars_keep_todays_values() {
    let Some(scene) = Scene::new(&[]) else { return };
    for word in ["older", "newer"] {
        let login = format!(
            "login: {{type: k8s.secret.v1, args: {{stringData: {{
               password: {word}-written, token: '${{{{ vars.apiToken }}}}', mode: {word}}}}}}}"
        );
        scene.set_with_head("vars: {apiToken: none}", &[&login]);
        scene
            .go(&format!("apply --var apiToken={word}-passed"))
            .ok();
    }
    let values = || ["password", "token", "mode"].map(|key| secret(&scene, "login", key));
    scene
        .go("rollback 1 --yes")
        .ok()
        .says("keeps today's credentials in password")
        .never_says("newer-");
    assert_eq!(values(), ["newer-written", "newer-passed", "older"]);
    scene.go("rollback 1 --yes --force=login").ok();
    assert_eq!(values(), ["older-written", "newer-passed", "older"]);
}

#[test]
fn an_old_credential_in_a_workloads_file_is_refused() {
    let Some(scene) = Scene::new(&[]) else { return };
    for word in ["older", "newer"] {
        let args = format!("container: {{image: web}}, files: {{/etc/app: 'password = {word}1'}}");
        scene.reach(&[&workload("web", &args)]);
    }
    scene
        .go_without_writing("rollback --yes")
        .code(1)
        .says("would get back a credential")
        .says("--force");
    scene.go("rollback --yes --no-wait --force=web").ok();
}

#[test]
fn a_database_that_has_come_up_is_not_downgraded() {
    let Some(scene) = Scene::new(&[]) else { return };
    for version in ["16.1", "17.1", "17.2"] {
        let args = format!("container: {{image: 'postgres:{version}'}}, storage: {{/data: 1Gi}}");
        let page = map("page", &format!("data: {{word: v{version}}}"));
        scene.reach(&[&workload("db", &args), &page]);
    }
    let image = || scene.pod_spec("Deployment", "db")["containers"][0]["image"].take();
    scene.go("rollback 2 --yes --no-wait").ok();
    assert_eq!(image(), "postgres:17.1");
    scene
        .go("rollback 1 --yes --no-wait")
        .ok()
        .says("stays as it is");
    assert_eq!(
        [image(), scene.data("page")["word"].take()],
        ["postgres:17.1", "v16.1"]
    );
    scene.go("rollback 1 --yes --no-wait --force=db").ok();
    assert_eq!(image(), "postgres:16.1");
}

#[test]
fn a_crd_keeps_a_version_that_objects_are_stored_in() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&manifests("kinds", &[WIDGETS])]);
    let second =
        "{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
        {name: v1, served: true, storage: false";
    let newer = WIDGETS.replace("{name: v1, served: true, storage: true", second);
    scene.reach(&[&manifests("kinds", &[&newer])]);
    scene.go("rollback --yes").ok().says("its version v2");
    assert_eq!(
        scene.get(CRD, "widgets.$NS.test")["spec"]["versions"][0]["name"],
        "v2"
    );
}

#[test]
fn an_object_that_was_adopted_since_is_not_deleted() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.given_map("theirs", &json!({"a": "b"}));
    let theirs = map("theirs", "data: {a: b}");
    scene.edit("  page:", &format!("  {theirs}\n  page:"));
    scene.go("apply --adopt --var word=two").ok();
    scene.go("rollback --yes").ok();
    assert_eq!(scene.data("page")["word"], "one");
    assert!(scene.has("ConfigMap", "theirs"));
}

#[test]
fn deleted_data_is_named_as_what_cannot_be_undone() {
    let Some(scene) = Scene::new(&[VOLUME]) else {
        return;
    };
    scene.go("apply").ok();
    scene.set(&[&map("page", "data: {}")]);
    scene.go("apply --delete-data").ok();
    scene
        .go("rollback --dry-run")
        .ok()
        .says("cannot undo that revision 2 has deleted the data of PersistentVolumeClaim");
}

#[test]
fn a_database_that_stays_keeps_what_it_needs_and_its_volume_gets_no_older_one() {
    let db = |more: &str| {
        workload(
            "db",
            &format!("storage: {{/data: 1Gi}}, container: {{{more}}}"),
        )
    };
    let Some(scene) = Scene::new(&[&db("image: 'postgres:15'")]) else {
        return;
    };
    scene.go("apply").ok();
    let newer = db("image: 'postgres:16', environmentSource: '${{ extra.configMap }}'");
    scene.reach(&[&newer, &map("extra", "data: {A: b}")]);
    scene.go("rollback --yes --no-wait").ok().says("needs it");
    assert!(scene.has("ConfigMap", "extra"));

    scene.go("destroy").ok();
    scene
        .go_without_writing("rollback 1 --yes")
        .code(1)
        .says("postgres:16 has run on");
    scene.go("rollback 2 --yes --no-wait").ok();
}

#[test]
fn a_secrets_standard_keys_stay_and_any_other_that_goes_back_is_named() {
    let Some(scene) = Scene::new(&[]) else { return };
    let keys = [
        "tls.key",
        "tls.crt",
        ".dockerconfigjson",
        "STRIPE_KEY",
        "dsn",
        "mode",
    ];
    for word in ["older", "newer"] {
        let data = keys.map(|key| match key {
            "dsn" => "dsn: '${{ vars.stripe }}'".to_owned(),
            _ => format!("{key}: {word}"),
        });
        let login = format!(
            "login: {{type: k8s.secret.v1, args: {{stringData: {{{}}}}}}}",
            data.join(", ")
        );
        scene.set_with_head("vars: {stripe: none}", &[&login]);
        scene.go(&format!("apply --var stripe=sk0{word}0x")).ok();
    }
    let history = json!(stored(scene.cluster, &scene)).to_string();
    assert!(!holds(history.as_bytes(), "sk0older0x"));
    scene
        .go("rollback --yes")
        .ok()
        .says("gets back its earlier mode:")
        .says("`--var stripe` keeps today's value");
    assert_eq!(
        keys.map(|key| secret(&scene, "login", key)),
        ["newer", "newer", "newer", "newer", "sk0newer0x", "older"]
    );
}

#[test]
fn only_a_secret_that_was_written_in_anothers_place_is_its_successor() {
    let Some(scene) = Scene::new(&[]) else { return };
    for name in ["session", "webhook"] {
        let login = LOGIN.replace("password", name);
        scene.set_with_secrets(&format!("{name}: {{generate: password}}"), &[&login]);
        scene.go("apply --replace").ok();
    }
    let session = scene.go("secret get session").ok().stdout;
    scene.go("rollback --yes --replace").ok();
    assert_eq!(secret(&scene, "login", "session"), session.trim());
}

#[test]
fn the_var_of_a_database_that_stays_does_not_go_back_either() {
    let db = workload(
        "db",
        "storage: {/data: 1Gi}, container: {image: 'postgres:${{ vars.pg }}'}",
    );
    let Some(scene) = paged(&[&db]) else { return };
    scene.edit(
        "vars: {word: one}",
        "vars: {word: one, pg: 16}\nkeepVars: [pg, word]",
    );
    scene.go("apply").ok();
    scene.go("apply --var pg=17 --var word=two").ok();
    scene.go("rollback --yes --no-wait").ok();
    scene.assert_no_changes();
    assert_eq!(scene.data("page")["word"], "one");
}
