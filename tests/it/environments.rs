//! Forgetting `-e` never makes another copy, or reports on the wrong one.

use crate::scene::{Scene, map};

const ENVIRONMENTS: &str = "vars: {name: base}
environments: {dev: {vars: {name: dev}}, prod: {vars: {name: prod}}}";

fn set(scene: &Scene, head: &str) {
    scene.set_with_head(head, &[&map("app", "name: '${{ vars.name }}'")]);
}

#[test]
fn a_command_that_needs_state_needs_an_environment() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, ENVIRONMENTS);
    scene.go("apply -e prod").ok();
    for command in [
        "apply",
        "plan",
        "destroy",
        "status",
        "output",
        "state export",
    ] {
        scene.go_without_writing(command).fails().says("dev, prod");
    }
    for command in ["validate", "render", "graph"] {
        scene.go(command).ok();
    }
    set(&scene, &format!("{ENVIRONMENTS}\ndefaultEnvironment: dev"));
    scene.go("apply").ok();
    let has = ["base", "dev", "prod"].map(|name| scene.has("ConfigMap", name));
    assert_eq!(has, [false, true, true]);
}

#[test]
fn state_that_was_made_without_an_environment_stays_reachable() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, "vars: {name: base}");
    scene.go("apply").ok();
    set(&scene, ENVIRONMENTS);
    for command in ["plan --detailed-exitcode", "status"] {
        scene.go(command).ok().says("deployed without one");
    }
    set(&scene, &format!("{ENVIRONMENTS}\ndefaultEnvironment: dev"));
    scene.go("destroy --no-environment").ok();
    assert!(!scene.has("ConfigMap", "base"));
}

#[test]
fn a_hint_repeats_the_environment_and_the_file() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(&scene, ENVIRONMENTS);
    scene.write("other.yaml", &scene.read("lodestate.yaml"));
    scene.go("apply -e prod -f other.yaml").ok();
    std::fs::remove_file(scene.dir().join("lodestate.lock")).unwrap();
    let hinted = scene.go("apply -e prod -f other.yaml").ok();
    hinted.says("`lodestate apply --repin -f other.yaml -e prod`");
}

#[test]
fn the_default_environments_own_secret_is_the_one_that_is_meant() {
    let project = crate::offline(
        "name: app\ndefaultEnvironment: dev\nenvironments:\n  dev: {}\ninstances: {}\n",
    );
    let set = |args: &[&str], value| {
        let mut running = project.spawn(&[&["secret", "set", "word"], args].concat());
        running.send(value);
        running.wait().ok()
    };
    let get = |args: &[&str]| {
        project
            .run(&[&["secret", "get", "word"], args].concat())
            .ok()
            .stdout
    };
    set(&[], "shared");
    set(&["-e", "dev"], "first");
    set(&[], "second");
    assert_eq!(
        [get(&[]), get(&["--no-environment"])].map(|it| it.trim().to_owned()),
        ["second", "shared"]
    );
}
