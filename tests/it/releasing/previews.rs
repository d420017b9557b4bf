//! Environments that match a pattern, and `lodestate list`.

use serde_json::{Value, json};

use super::paged;
use crate::scene::{CRD, Scene, VOLUME, WIDGETS, manifests, map, workload};

fn previewed(more: &[&str]) -> Option<Scene> {
    let scene = paged(more)?;
    let environments = "environments: {prod: {}, pr-*: {namespace: '$NS-${{ env.name }}'}}";
    scene.edit("vars:", &format!("{environments}\nvars:"));
    Some(scene)
}

/// The project's environments in the list, each with its outcome.
fn listed(scene: &Scene) -> Vec<String> {
    let all = scene.go("list --json").ok().json();
    let all = all.as_array().unwrap().iter();
    let line = |it: &Value| format!("{} {}", it["environment"], it["outcome"]).replace('"', "");
    let own = all.filter(|it| it["project"] == scene.name);
    own.map(line).collect()
}

#[test]
fn a_preview_is_listed_and_its_destroy_touches_nothing_else() {
    let Some(scene) = previewed(&[]) else { return };
    for name in ["prod", "pr-7", "pr-70"] {
        scene.go(&format!("apply -e {name} --var word={name}")).ok();
    }
    assert_eq!(
        listed(&scene),
        ["pr-7 succeeded", "pr-70 succeeded", "prod succeeded"]
    );
    scene.go("list").ok().says("AGE").says("pr-70");

    scene.go("destroy -e pr-7").ok();
    assert_eq!(listed(&scene), ["pr-70 succeeded", "prod succeeded"]);
    assert!(!scene.read("lodestate.lock").contains(".pr-7:"));
    for name in ["prod", "pr-70"] {
        let line = format!("plan -e {name} --var word={name} --detailed-exitcode");
        scene.go(&line).ok();
    }
    scene.go_without_writing("destroy -e pr-8").ok();
}

#[test]
fn list_needs_no_project_and_no_right_to_secrets() {
    let Some(scene) = previewed(&[]) else { return };
    scene.go("apply -e pr-1").ok();
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]}]);
    scene.use_kubeconfig(scene.cluster.account("lodestate", &rules).kubeconfig());
    std::fs::remove_file(scene.dir().join("lodestate.yaml")).unwrap();
    assert_eq!(listed(&scene), ["pr-1 succeeded"]);
}

#[test]
fn a_name_that_is_invalid_or_too_long_is_refused_and_never_cut() {
    let Some(scene) = previewed(&[]) else { return };
    let too_long_a_namespace = format!("pr-{}", "7".repeat(58));
    for name in [
        "pr-",
        "pr-*",
        "pr-Fix/Login",
        "pr-7.1",
        "qa-7",
        &too_long_a_namespace,
    ] {
        scene
            .go_without_writing(&format!("apply -e {name}"))
            .code(1);
    }
    scene.go("validate").ok();
}

#[test]
fn a_preview_cannot_take_what_another_environment_has() {
    let Some(scene) = paged(&[]) else { return };
    scene.edit("vars:", "environments: {prod: {}, pr-*: {}}\nvars:");
    scene.go("apply -e prod").ok();
    for flags in ["", " --adopt"] {
        scene
            .go_without_writing(&format!("apply -e pr-7 --var word=two{flags}"))
            .code(1)
            .says(&format!("{}.prod", scene.name));
    }
    scene.go("destroy -e pr-7 --delete-data").ok();
    assert_eq!(scene.data("page")["word"], "one");
}

#[test]
fn a_crd_that_a_preview_made_stays_for_the_environments_that_use_it() {
    let widget = "{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: one}}";
    let Some(scene) = previewed(&[&manifests("kinds", &[WIDGETS])]) else {
        return;
    };
    scene.go("apply -e pr-7").ok();
    let neighbour = scene.neighbour(&[&manifests("widgets", &[widget])]);
    neighbour.apply();
    scene.go("destroy -e pr-7 --delete-data").ok();
    assert!(scene.has(CRD, "widgets.$NS.test") && scene.has("Widget", "one"));
}

#[test]
fn a_preview_cannot_patch_over_a_project_and_an_edit_under_a_patch_is_named() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("page", "data: {word: one}")]);
    let other = scene.neighbour(&[&map("page", "mode: patch, data: {word: '${{ env.name }}'}")]);
    other.edit("instances:", "environments: {qa: {}, pr-*: {}}\ninstances:");
    let apply = |name| other.run(&["apply", "--yes", "--adopt", "-e", name]);
    apply("pr-1").fails().says("A preview never takes over");
    apply("qa").ok();
    apply("pr-1").fails().says("A preview never takes over");
    scene.go("plan").ok().never_says("does not get");
    scene.edit("word: one", "word: two");
    scene
        .go("apply")
        .ok()
        .says("does not get the project's data.word");
    assert_eq!(scene.data("page")["word"], "qa");
}

#[test]
fn a_preview_writes_to_no_claim_of_another_project() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[VOLUME]);
    let other = scene.neighbour(&[&workload(
        "app",
        "container: {image: a}, storage: {/data: {claim: volume}}",
    )]);
    other.edit("instances:", "environments: {qa: {}, pr-*: {}}\ninstances:");
    other.run(&["plan", "-e", "qa"]).ok();
    other
        .run(&["plan", "-e", "pr-1"])
        .fails()
        .says("never writes to another's volume");
    let read_only =
        "volume: {name: v, persistentVolumeClaim: {claimName: volume, readOnly: true}}}";
    other.edit(
        "a}, storage: {/data: {claim: volume}}",
        &format!("a, {read_only}"),
    );
    other.run(&["plan", "-e", "pr-1"]).ok();
}
