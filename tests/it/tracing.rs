//! `--debug` and `--timings`.

use crate::scene::{LOGIN, Scene, map};

#[test]
fn debug_traces_requests_and_decisions_on_stderr_without_secrets() {
    let named = map("named", "name: of-hunter22");
    let Some(scene) = Scene::new(&[LOGIN, &named]) else {
        return;
    };
    scene.edit("secrets: {", "secrets: {given: {env: GIVEN}, ");
    // An object that is named as a secret by chance.
    scene.set_env("GIVEN", "hunter22");
    let output = scene.go("apply --debug --json").ok();
    assert_eq!(output.json()["succeeded"], true);

    let traced = |words: &[&str]| {
        output
            .stderr
            .lines()
            .any(|line| words.iter().all(|word| line.contains(word)))
    };
    assert!(
        traced(&["login", "PATCH", "/secrets/login", "201"]),
        "{output}"
    );
    assert!(traced(&["login", "decided", "Create"]), "{output}");
    assert!(traced(&["/configmaps/of-(secret)"]), "{output}");
    let password = scene.go("secret get password").ok().stdout;
    output.never_says(password.trim()).never_says("hunter22");
    let kubeconfig = std::fs::read_to_string(scene.cluster.kubeconfig()).unwrap();
    let credentials = kubeconfig
        .split([' ', '\n', '"'])
        .filter(|word| word.len() >= 32 && !word.contains("://"));
    credentials.for_each(|credential| drop(output.never_says(credential)));

    let shown = scene.go("plan --debug --show-secrets").ok();
    assert!(!shown.stderr.contains("hunter22"), "{shown}");
}

#[test]
fn timings_name_each_step_the_instances_and_the_requests() {
    let Some(scene) = Scene::new(&[&map("text", "")]) else {
        return;
    };
    let output = scene.go("apply --timings").ok();
    let (_, table) = output.stderr.split_once("Timings:").unwrap();
    let rows = table
        .lines()
        .filter_map(|row| row.strip_prefix("    ")?.split("  ").next());
    let rows = Vec::from_iter(rows);
    for row in [
        "load",
        "connect",
        "read state",
        "evaluate",
        "plan",
        "lock",
        "write and wait",
        "text",
        "GET",
    ] {
        assert!(rows.contains(&row), "no row for {row} in {output}");
    }
    assert!(!output.stdout.contains("Timings"));
}
