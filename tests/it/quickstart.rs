//! The main job from end to end, as the user sees it.

use lodestate_testkit::{
    Output, Project, Running, Signal, control_plane, http_get, node, program, snapshot_runs, spawn,
};

use crate::project;

const HELLO: &str = r#"
name: $NAME
namespace: $NS
vars: {greeting: hello}
secrets:
  token: {generate: password}
instances:
  cluster:
    type: k8s.existing-cluster.v1
    args: {internalIpsPolicy: always}
  web:
    type: k8s.apps.workload.v1
    inputs: {k8sCluster: cluster}
    args:
      files: {/www/index.html: "${{ vars.greeting }}"}
      container:
        image: IMAGE
        command: [httpd, -f, -p, "8080", -h, /www]
        port: 8080
        environment: {TOKEN: "${{ secrets.token }}", VERSION: 1.10}
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
      service:
        external: true
        port: {port: 80, targetPort: 8080, nodePort: NODE_PORT}
      spec:
        template: {spec: {terminationGracePeriodSeconds: 1}}
"#;

const SETTINGS: &str = r#"
name: $NAME
namespace: $NS
vars: {level: info}
secrets:
  token: {env: TOKEN}
defaults: {k8sCluster: cluster}
instances:
  cluster:
    type: k8s.existing-cluster.v1
  settings:
    type: k8s.config-map.v1
    args:
      data:
        level: ${{ vars.level }}
        conf: |
          listen 80
          log ${{ vars.level }}
          workers 4
  keys:
    type: k8s.secret.v1
    dependsOn: [settings]
    args:
      stringData: {token: "${{ secrets.token }}"}
"#;

/// Runs a shell script under a pseudo-terminal, with the binary as `$LODESTATE`.
pub(crate) fn on_terminal(project: &Project, script: &str) -> Option<Running> {
    let model = project.command(&[]);
    let mut command = std::process::Command::new(program("script")?);
    command.env_clear().envs(
        model
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    command
        .env("LODESTATE", model.get_program())
        .env("TERM", "xterm")
        .current_dir(project.dir());
    Some(spawn(command.args([
        "--quiet",
        "--return",
        "--command",
        script,
        "/dev/null",
    ])))
}

fn settings() -> Option<Project> {
    let project = project(control_plane()?, SETTINGS);
    project.set_env("TOKEN", "first-token");
    Some(project)
}

#[test]
fn a_project_becomes_a_serving_pod_changes_and_goes() {
    let Some(cluster) = node() else { return };
    let port = cluster.node_port().to_string();
    let project = project(
        cluster,
        &HELLO
            .replace("IMAGE", lodestate_testkit::BUSYBOX)
            .replace("NODE_PORT", &port),
    );
    let url = format!("http://{}:{port}/", cluster.node_ip());
    let answers = |text: &str| {
        lodestate_testkit::eventually(text, || http_get(&url).as_deref() == Some(text))
    };

    project.apply().says("web: ready");
    answers("hello");
    project.assert_no_changes();
    assert_eq!(
        project.run(&["output", "web.service.port"]).ok().stdout,
        "80\n"
    );
    let seen = project
        .run(&[
            "terminal",
            "web",
            "--",
            "sh",
            "-c",
            "echo $VERSION $HOSTNAME",
        ])
        .ok()
        .stdout;
    let first_pod = seen.trim().strip_prefix("1.10 ").unwrap();

    let token = project.run(&["secret", "get", "token"]).ok().stdout;
    assert_eq!(
        project
            .run(&["terminal", "web", "--", "sh", "-c", "echo $TOKEN"])
            .ok()
            .stdout,
        token + "\n"
    );

    project
        .run(&["plan", "--var", "greeting=bye", "--detailed-exitcode"])
        .code(2);
    project.run(&["up", "--yes", "--var", "greeting=bye"]).ok();
    answers("bye");
    project
        .run(&["terminal", "web", "--", "hostname"])
        .ok()
        .never_says(first_pod);

    project.destroy();
    assert_eq!(cluster.get("v1", "Namespace", "", &project.namespace), None);
}

#[test]
fn a_projects_whole_life_reads_well() {
    let Some(project) = settings() else { return };
    let mut runs = Vec::new();
    let mut record = |args: &[&str]| runs.push(project.run(args));
    record(&["apply"]);
    record(&["apply", "--yes", "--parallel", "1"]);
    record(&["apply"]);
    record(&["status"]);
    record(&["output", "settings.configMap.metadata.name"]);
    record(&["output", "setings"]);
    project.set_env("TOKEN", "second-token");
    record(&["plan", "--var", "level=debug", "--detailed-exitcode"]);
    project.edit("stringData", "stringDat");
    record(&["forget", "keys", "--yes"]);
    record(&["plan", "--destroy"]);
    snapshot_runs("whole_life", &runs);

    // A snapshot sorts progress by instance, so it does not show that a dependency comes first.
    let position = |text| runs[1].stderr.find(text).unwrap();
    assert!(
        position("settings: ready") < position("keys: created"),
        "{}",
        runs[1]
    );
}

#[test]
fn on_a_terminal_only_a_yes_applies() {
    let Some(project) = settings() else { return };
    let answer = |keys: &str| -> Option<Output> {
        let mut apply = on_terminal(&project, "exec $LODESTATE apply")?;
        apply.wait_until_says("[y/N]");
        apply.send(keys);
        lodestate_testkit::eventually("the end", || apply.has_exited());
        Some(apply.wait())
    };
    let Some(declined) = answer("\n") else { return };
    declined.code(1).says("nothing was changed");
    answer("\u{3}").unwrap().code(1).says("interrupted");
    project.run(&["plan", "--detailed-exitcode"]).code(2);
    answer("y\n").unwrap().ok().says("Applied");
    project.assert_no_changes();
}

#[test]
fn a_failed_or_stopped_apply_says_how_far_it_got() {
    let Some(project) = settings() else { return };
    // With no node, a pod never comes.
    let stuck =
        "  stuck:\n    type: k8s.apps.workload.v1\n    args: {container: {image: none}}\n  keys:";
    project.edit("  keys:", stuck);
    project.edit("dependsOn: [settings]", "dependsOn: [stuck]");
    let mut apply = project.spawn(&["apply", "--yes", "--json"]);
    apply.wait_until_says("stuck: waiting");
    apply.signal(Signal::TERM);
    assert_eq!(apply.wait().code(1).json()["error"]["kind"], "interrupted");

    let failed = project.run(&["apply", "--yes", "--timeout", "2s"]).code(1);
    failed.says("failed     stuck: ").says("skipped    keys: ");
}

#[test]
fn an_export_is_private_and_is_not_imported_over_state_unasked() {
    let Some(project) = settings() else { return };
    project.apply();
    let file = project.write("state.json", "readable by all");
    project.run(&["state", "export", "state.json"]).ok();
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777,
        0o600
    );
    project
        .run(&["state", "import", "state.json"])
        .code(1)
        .snapshot("import_over_state");
    project
        .run(&["state", "import", "state.json", "--replace"])
        .code(1)
        .snapshot("import_unconfirmed");
    project
        .run(&["state", "import", "state.json", "--replace", "--yes"])
        .ok();
    project.assert_no_changes();
}
