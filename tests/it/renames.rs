//! An instance's names follow from the project alone, and no instance gets another's values.

use crate::scene::{Scene, map, with};

fn ca(name: &str) -> String {
    format!("{name}: {{type: tls.local-ca.v1}}")
}

fn key_of(scene: &Scene, name: &str) -> String {
    scene
        .go(&format!("output {name}.caCertificate"))
        .ok()
        .stdout
}

#[test]
fn renamed_from_stays_for_as_long_as_a_name_depends_on_it() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("one", "")]);
    let uid = scene.uid("ConfigMap", "one");
    scene.reach(&[&with("renamedFrom: one", &map("two", ""))]);

    scene.set(&[&map("two", "")]);
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("dropped_renamed_from");
    scene.set(&[&with("renamedFrom: two", &map("three", ""))]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("Set `renamedFrom: one`");

    scene.reach(&[&with("renamedFrom: one", &map("three", ""))]);
    scene.reach(&[&map("three", "name: one")]);
    assert_eq!(scene.uid("ConfigMap", "one"), uid);
    scene.go("render").ok().says("name: one");

    scene.set(&[&with("renamedFrom: never", &map("three", ""))]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("`renamedFrom` would give it another. Remove that");
    scene.go("apply --replace=three").ok();
    assert!(scene.has("ConfigMap", "never"));
}

#[test]
fn a_key_goes_with_its_instance_and_to_no_other() {
    let Some(scene) = Scene::new(&[]) else { return };
    let renamed = with("renamedFrom: ca", &ca("old"));
    scene.reach(&[&ca("ca")]);
    let key = key_of(&scene, "ca");
    scene.reach(&[&renamed]);
    scene.reach(&[&ca("ca")]);
    assert_eq!(key_of(&scene, "ca"), key, "the rename is undone");
    scene.reach(&[&renamed]);

    scene.set(&[&ca("old"), &ca("ca")]);
    scene
        .go_without_writing("apply --replace")
        .fails()
        .says("another name than `ca`");
    scene.reach(&[]);
    scene.set(&[&ca("ca")]);
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("retired_key_of_another");
    scene.reach(&[&renamed]);
    assert_eq!(key_of(&scene, "old"), key);
}

#[test]
fn a_composites_child_shares_no_key_with_an_instance_of_a_like_name() {
    let Some(scene) = Scene::new(&[&ca("app-ca"), "app: {type: test.app.v1}"]) else {
        return;
    };
    scene.write(
        "app.yaml",
        &format!("type: test.app.v1\ninstances: {{{}}}", ca("ca")),
    );
    scene.edit("secrets: {}", "components: app.yaml");
    scene
        .go_without_writing("apply")
        .fails()
        .says("would share the value local-ca/app-ca");
}

#[test]
fn an_instance_gains_and_loses_for_each_with_its_claim_and_its_name_stands_for_its_members() {
    let Some(scene) = Scene::new(&[]) else { return };
    let db = |settings: &str| {
        format!(
            "db: {{type: k8s.apps.workload.v1, {settings} args: {{storage: {{/data: 1Gi}}, container: {{image: db}}}}}}"
        )
    };
    let other = crate::scene::map("db-settings", "");
    scene.reach(&[&db(""), &other]);
    let claim = scene.uid(crate::scene::PVC, "db-data");
    scene.set(&[&db("forEach: [eu],"), &other]);
    scene.go("plan").says("set `renamedFrom: {eu: db}` on `db`");
    scene
        .reach(&[&db("forEach: [eu], renamedFrom: db,"), &other])
        .never_says("create");
    scene.set(&[&db("forEach: [us, eu], renamedFrom: db,"), &other]);
    scene.go("plan").fails().says("`renamedFrom: {eu: db}`");
    scene.reach(&[&db("forEach: [us, eu], renamedFrom: {eu: db},"), &other]);

    assert_eq!(
        scene
            .go("output db.workload.metadata.name")
            .ok()
            .json()
            .as_array()
            .unwrap()
            .len(),
        2
    );
    scene
        .go("status db")
        .says("db-eu")
        .says("db-us")
        .never_says("db-settings");
    scene
        .go("plan --destroy --target db")
        .ok()
        .says("db-us")
        .never_says("db-settings");
    scene.set(&[&db(""), &other]);
    scene.go("apply --target db --delete-data=db").ok();
    assert!(!scene.has(crate::scene::PVC, "db-us-data"));
    assert_eq!(scene.uid(crate::scene::PVC, "db-data"), claim);
}
