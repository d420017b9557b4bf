//! The command line with no cluster: help, errors, exit codes and look-ups.

use std::process::Stdio;

use lodestate_testkit::snapshot_runs;

use crate::offline;

const SHOP: &str = r#"
name: shop
namespace: shop
vars: {a: one, b: two}
secrets:
  token: {env: TOKEN}
defaults: {k8sCluster: cluster}
instances:
  cluster:
    type: k8s.existing-cluster.v1
  keys:
    type: k8s.secret.v1
    args:
      stringData: {token: "${{ secrets.token }}"}
  end:
    type: k8s.config-map.v1
    dependsOn: [keys]
    args:
      data: {a: "${{ vars.a }}", b: "${{ vars.b }}"}
"#;

#[test]
fn look_ups_and_errors_read_well() {
    let project = offline(SHOP);
    project.set_env("TOKEN", "hunter2-hunter2");
    let mut runs = Vec::new();
    for args in [
        &["validate"][..],
        &["validate", "--json"],
        &["render"],
        &["graph"],
        &["graph", "--format", "dot"],
        &["components", "k8s.config-map.v1"],
        &["components", "k8s.configmap.v1"],
        &["plan", "-f", "nowhere"],
        &["aply"],
        &["apply", "--timeout", "5"],
        &["plan", "--var", "a", "--json"],
    ] {
        runs.push(project.run(args));
    }
    project.edit("vars.a", "vars.aa");
    project.edit("stringData", "stringDat");
    runs.push(project.run(&["validate"]));
    snapshot_runs("look_ups_and_errors", &runs);
}

#[test]
fn help_succeeds_and_a_missing_command_does_not() {
    let project = offline(SHOP);
    assert!(project.run(&["--help"]).ok().stdout.contains("destroy"));
    project
        .run(&["up", "--help"])
        .ok()
        .says("--adopt[=<INSTANCE>]");
    project
        .run(&["--version"])
        .ok()
        .says(env!("CARGO_PKG_VERSION"));
    project.run(&[]).code(1).says("Usage:");
}

#[test]
fn json_errors_carry_their_lines() {
    let project = offline(&SHOP.replace("vars.b", "vars.c"));
    let error = project.run(&["plan", "--json"]).code(1).json()["error"].take();
    assert_eq!(error["kind"], "project");
    assert_eq!(error["diagnostics"][0]["location"]["line"], 19);
}

#[test]
fn vars_before_and_after_the_command_all_count() {
    offline(SHOP)
        .run(&["--var", "a=x=1", "render", "--var", "b=é"])
        .ok()
        .snapshot("vars_around_the_command");
}

#[test]
fn init_writes_a_valid_project_and_never_overwrites_one() {
    let project = offline(SHOP);
    project
        .run(&["init"])
        .code(1)
        .snapshot("init_over_a_project");
    assert_eq!(project.read("lodestate.yaml"), SHOP);
    project.run(&["init", "My App"]).ok();
    project
        .run(&["validate", "-f", "My App"])
        .ok()
        .snapshot("validate_new_project");
    assert!(
        project
            .read("My App/lodestate.schema.json")
            .contains("k8s.apps.workload.v1")
    );
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let project = offline(SHOP);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = project
        .command(&["schema"])
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((closed.status.code(), closed.stderr), (Some(0), Vec::new()));

    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    let full = project
        .command(&["render"])
        .stdout(full)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!(full.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&full.stderr).contains("cannot write to stdout"));
}

#[test]
fn control_characters_in_a_project_never_reach_the_terminal() {
    let project = offline(SHOP);
    for args in [
        &["render", "--var", "a=\u{1b}[2J\u{9b}"][..],
        &["render", "--json", "--var", "a=\u{9b}"],
    ] {
        project
            .run(args)
            .ok()
            .never_says("\u{1b}")
            .never_says("\u{9b}");
    }
    project.set_env("CLICOLOR_FORCE", "1");
    project.edit("k8s.secret.v1", "\"k8s.\\e[2J\"");
    project.run(&["validate"]).code(1).never_says("\u{1b}[2J");
    project.run(&["\u{1b}[2J"]).code(1).never_says("\u{1b}[2J");
}

#[test]
fn colour_follows_the_usual_variables() {
    let project = offline(SHOP);
    project.run(&["validate"]).ok().never_says("\u{1b}");
    project.set_env("CLICOLOR_FORCE", "1");
    project.run(&["validate"]).ok().says("\u{1b}[32m");
    project.set_env("NO_COLOR", "1");
    project.run(&["validate"]).ok().never_says("\u{1b}");
}

#[test]
fn bash_completes_commands_flags_and_the_projects_names() {
    let project = offline(SHOP);
    project.write(
        "other/lodestate.yaml",
        "name: other
environments: {prod: {}, 'pr-*': {}}
instances:
  web: {type: k8s.namespace.v1, forEach: [eu, us]}
  broken: {type: nothing}",
    );
    let script = project.run(&["completions", "bash"]).ok().stdout;
    let complete = |line: &str| {
        let call = format!(
            r#"COMP_WORDS=(lodestate {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            read -ra spec < <(complete -p lodestate)
            "${{spec[-2]}}" lodestate "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        let file = project.write("complete.sh", &format!("{script}\n{call}"));
        let mut bash = std::process::Command::new("bash");
        let output = lodestate_testkit::run(bash.arg(file).current_dir(project.dir()));
        output.ok().stdout.trim().to_owned()
    };
    assert_eq!(complete("roll"), "rollback");
    assert_eq!(complete("plan --det"), "--detailed-exitcode");
    assert_eq!(complete("logs k"), "keys");
    assert_eq!(complete("-f other status w"), "web web-eu web-us");
    assert_eq!(complete("apply -f other --target b"), "broken");
    assert_eq!(complete("plan -f other -e p"), "prod pr-");
    assert_eq!(complete("components k8s.apps.w"), "k8s.apps.workload.v1");
    assert_eq!(complete("-f nowhere status k"), "");
}

#[test]
fn the_help_groups_its_commands() {
    offline(SHOP).run(&["--help"]).ok().snapshot("help");
}

#[test]
fn every_component_is_described_with_an_example_that_is_valid() {
    let examples = include_str!("../../src/show/examples.yaml");
    let project = offline(examples);
    project.write(
        "manifests/none.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    );
    project.write("overlays/production/kustomization.yaml", "resources: []");
    project.run(&["validate"]).ok().never_says("warning");
    for component in project
        .run(&["components", "--json"])
        .ok()
        .json()
        .as_array()
        .unwrap()
    {
        let id = component["id"].as_str().unwrap();
        assert!(
            examples.contains(&format!("    type: {id}\n")),
            "{id} has no example"
        );
    }
    let described = project
        .run(&["components", "k8s.apps.workload.v1"])
        .ok()
        .stdout;
    let (start, _) = described.split_once("\nInputs").unwrap();
    insta::assert_snapshot!("workload_described", start);

    project.set_yaml("name: a\ncomponents: [web.yaml]\ninstances: {}");
    project.write(
        "web.yaml",
        "type: my.web.v1\nargs: {image: {type: string}, size: {default: 1}}\ninstances: {}",
    );
    let described = project.run(&["components", "my.web.v1"]).ok();
    described.says("    type: my.web.v1\n    args:\n      image: <string>\n\nCommon args\n  image");
}

#[test]
fn habits_from_other_tools_get_a_tip() {
    let project = offline(SHOP);
    let habits = [
        &["diff"][..],
        &["delete"],
        &["up", "--dry-run"],
        &["destroy", "keys"],
        &["status", "-n", "shop"],
        &["terminal", "keys", "ls"],
    ];
    snapshot_runs("tips", &habits.map(|args| project.run(args).code(1)));
}

#[test]
fn a_project_in_the_folder_above_is_pointed_out() {
    let project = offline(SHOP);
    project.write("chart/values.yaml", "");
    project
        .run(&["validate", "-f", "chart"])
        .code(1)
        .snapshot("project_in_the_folder_above");
}

#[test]
fn a_field_in_the_wrong_place_is_shown_its_own() {
    let mistakes = [
        "args: {container: {image: a, route: {fqdn: a.test}}}",
        "args: {image: a}",
        "container: {image: a}",
        "args: {container: {image: a, env: {A: b}}}",
        "args: {container: a}",
        "args: {container: {image: {{ vars.a }} }}",
        "inputs: {accessPoint: cluster}",
    ];
    let runs = mistakes.map(|fields| {
        let web = format!("{SHOP}  web: {{type: k8s.apps.workload.v1, {fields}}}\n");
        offline(&web).run(&["validate"]).code(1)
    });
    snapshot_runs("misplaced_fields", &runs);
}
