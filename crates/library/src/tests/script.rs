use super::*;

const SCRIPT: &str = "k8s.script.v1";

#[test]
fn environments_merge_and_steps_keep_their_order() {
    let args = r#"
        main: echo main
        distribution: ubuntu
        environments:
          - {packages: [curl], setupScripts: {z: echo shared, a: echo replaced}, environment: {A: "1"}}
        packages: [curl, "odd'; name"]
        preInstallPackages: [gnupg]
        preInstallScripts: {repository: echo repository}
        setupScripts: {a: "\x23!/bin/bash\necho own"}
        cleanupScripts: {tidy: echo tidy}
        files: {data.json: "{}"}
        allowedEndpoints: ["192.0.2.1:80"]
    "#;
    snapshot("script", Stage::new().run("backup", SCRIPT, args).yaml());
}

#[test]
fn a_script_that_holds_a_secret_is_kept_in_one() {
    let mut stage = Stage::new();
    stage.rehearsal.secret("hunter2");
    let script = stage.run(
        "backup",
        SCRIPT,
        "{main: login hunter2, schedule: '@daily'}",
    );
    let holders = script
        .objects
        .iter()
        .filter(|object| object.body.to_string().contains("hunter2"));
    assert_eq!(
        holders.map(|object| object.key().kind).collect::<Vec<_>>(),
        ["Secret"]
    );
    assert_eq!(
        script.manifest("CronJob", "backup")["spec"]["schedule"],
        "@daily"
    );
}

#[test]
fn names_cannot_reach_the_shell_or_replace_a_step() {
    Stage::new().assert_refuses(
        SCRIPT,
        &[
            (
                "{main: a, setupScripts: {'a; reboot': b}}",
                "setupScripts: `setup-a; reboot` cannot name a file",
            ),
            (
                "{main: a, files: {main.sh: b}}",
                "files: /scripts/main.sh is one of the generated files",
            ),
        ],
    );
}
