//! Encrypted secrets.

use std::fs;

use lodestate_testkit::{Output, Project, control_plane};

use crate::{offline, project};

const PROJECT: &str = r#"# The top comment.
name: $NAME
namespace: $NS
environments:
  prod: {}   # nothing yet
instances:
  cluster: {type: k8s.existing-cluster.v1}   # stays
  keys:
    type: k8s.secret.v1
    inputs: {k8sCluster: cluster}
    args:
      stringData: {token: "${{ secrets.token }}"}
"#;

fn set(project: &Project, args: &[&str], value: impl AsRef<[u8]>) -> Output {
    let mut running = project.spawn(&[&["secret", "set"], args].concat());
    running.send(value);
    running.wait()
}

fn get(project: &Project, args: &[&str]) -> String {
    project
        .run(&[&["secret", "get"], args].concat())
        .ok()
        .stdout
}

#[test]
fn an_encrypted_secret_reaches_the_cluster_and_no_output() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, PROJECT);
    set(&project, &["token"], "correct-horse\n")
        .ok()
        .never_says("correct-horse");
    assert!(!project.read("lodestate.yaml").contains("correct-horse"));
    project
        .run(&["apply", "--yes", "-v", "-e", "prod"])
        .ok()
        .never_says("correct-horse")
        .never_says("Y29ycmVjdC1ob3JzZQ");
    let secret = cluster
        .get("v1", "Secret", &project.namespace, "keys")
        .unwrap();
    assert_eq!(secret["data"]["token"], "Y29ycmVjdC1ob3JzZQ==");

    project.set_env("LODESTATE_AGE_KEY_FILE", project.root().join("lost.key"));
    project.run(&["validate"]).ok();
    project
        .run(&["plan", "-e", "prod"])
        .code(1)
        .says("lost.key");
}

#[test]
fn edits_leave_the_rest_of_the_file_as_it_was() {
    let shapes = [
        "",
        "secrets:\n",
        "secrets: {}\n",
        "secrets: {a: {env: A}}   # flow\n",
        "secrets:\n  # why\n  a:\n    env: A\n",
    ];
    for (shape, line_end) in shapes
        .into_iter()
        .map(|shape| (shape, "\n"))
        .chain([(shapes[4], "\r\n")])
    {
        let project = offline(
            &PROJECT
                .replace("environments:", &format!("{shape}environments:"))
                .replace('\n', line_end),
        );
        let before = project.read("lodestate.yaml");
        set(&project, &["token"], "first").ok();
        set(&project, &["token"], "two\nlines\n").ok();
        set(&project, &["token", "-e", "prod"], "prod\r\n").ok();
        assert_eq!(
            [
                get(&project, &["token"]),
                get(&project, &["token", "-e", "prod"])
            ],
            ["two\nlines\n", "prod"]
        );
        project.run(&["validate", "-e", "prod"]).ok();
        project.run(&["secret", "rm", "token", "-e", "prod"]).ok();
        assert_eq!(get(&project, &["token", "-e", "prod"]), "two\nlines\n");
        project.run(&["secret", "rm", "token"]).ok();

        let after = project.read("lodestate.yaml");
        let untouched = |line: &&str| !line.starts_with("secrets:") && !line.contains("prod:");
        let comments = before
            .split_inclusive('\n')
            .filter_map(|line| Some(&line[line.find('#')?..]));
        for kept in before
            .split_inclusive('\n')
            .filter(untouched)
            .chain(comments)
        {
            assert!(after.contains(kept), "{kept:?} is gone from\n{after}");
        }
        assert!(!after.contains("encrypted"), "{after}");
    }
}

#[test]
fn a_project_in_json_stays_json() {
    let before =
        "{\n\t\"name\": \"shop\",\n\t\"secrets\": {\n\t\t\"a\": {\"env\": \"A\"}\n\t}\n}\n";
    let project = offline(before);
    set(&project, &["token"], "value").ok();
    let after: serde_json::Value = serde_json::from_str(&project.read("lodestate.yaml")).unwrap();
    assert!(
        after["secrets"]["token"]["encrypted"].is_string(),
        "{after}"
    );
    project.run(&["secret", "rm", "token"]).ok();
    assert_eq!(project.read("lodestate.yaml"), before);
}

#[test]
fn a_composite_in_the_same_file_is_left_alone() {
    let composite = "---\n# Ours.\ntype: acme.team.v1\ninstances: {}\n";
    let project = offline(&format!("{PROJECT}{composite}"));
    set(&project, &["token"], "value").ok();
    assert!(project.read("lodestate.yaml").ends_with(composite));
    assert_eq!(get(&project, &["token"]), "value");
}

#[test]
fn a_name_that_yaml_reads_as_a_boolean_is_still_a_name() {
    let project = offline(&format!("{PROJECT}secrets:\n  on: {{env: SWITCH}}\n"));
    set(&project, &["no"], "value").ok();
    assert_eq!(
        project.run(&["secret", "list"]).ok().stdout,
        "on  from the variable SWITCH\nno  encrypted\n"
    );
}

#[test]
fn values_keys_and_recipients_may_be_saved_by_windows_tools() {
    let unmarked = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let utf16 = |text: &str| unmarked(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let project = offline(PROJECT);
    let key = project.root().join("age.key");
    project.set_env("LODESTATE_AGE_KEY_FILE", &key);
    set(&project, &["token"], "\u{feff}first\r\n").ok();
    assert_eq!(get(&project, &["token"]), "first");

    for file in [&key, &project.dir().join("lodestate.recipients")] {
        fs::write(file, utf16(&fs::read_to_string(file).unwrap())).unwrap();
    }
    set(&project, &["token"], utf16("grüß\n")).ok();
    set(&project, &["token"], unmarked("other"))
        .code(1)
        .says("line 1 has a zero byte");
    set(&project, &["token"], b"one\ncaf\xE9")
        .code(1)
        .says("line 2 is not valid UTF-8")
        .never_says("caf");
    assert_eq!(get(&project, &["token"]), "grüß");
}

#[test]
fn secrets_stay_in_the_included_file_that_holds_them() {
    let project = offline(&format!("{PROJECT}include: [secrets.yaml]\n"));
    project.write("secrets.yaml", "secrets:\n  other: {generate: password}\n");
    set(&project, &["token"], "value").ok().says("secrets.yaml");
    assert!(!project.read("lodestate.yaml").contains("encrypted"));
    assert_eq!(
        project.run(&["secret", "list"]).ok().stdout,
        "other  generated password\ntoken  encrypted\n"
    );
}

#[test]
fn a_new_recipient_reads_only_after_a_rekey() {
    let project = offline(PROJECT);
    let [first, second] = ["first.key", "second.key"].map(|name| project.root().join(name));
    project.set_env("LODESTATE_AGE_KEY_FILE", &first);
    set(&project, &["token"], "shared").ok();
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&first.metadata().unwrap()) & 0o777,
        0o600
    );

    project.set_env("LODESTATE_AGE_KEY_FILE", &second);
    let public = project.run(&["secret", "key"]).ok().stdout;
    project.write(
        "lodestate.recipients",
        &(project.read("lodestate.recipients") + &public),
    );
    let before = project.read("lodestate.yaml");
    project
        .run(&["secret", "get", "token"])
        .code(1)
        .says("secret rekey");
    project.run(&["secret", "rekey"]).code(1);
    assert_eq!(project.read("lodestate.yaml"), before);

    project.set_env("LODESTATE_AGE_KEY", fs::read_to_string(first).unwrap());
    project.run(&["secret", "rekey"]).ok().says("2 recipients");
    project.set_env("LODESTATE_AGE_KEY", "");
    assert_eq!(get(&project, &["token"]), "shared");
}

#[test]
fn mistakes_change_nothing_and_repeat_no_value() {
    let project = offline(&format!(
        "{PROJECT}secrets: {{token: {{generate: password}}}}\n"
    ));
    let before = project.read("lodestate.yaml");
    project
        .run(&["secret", "set", "other", "hunter2"])
        .code(1)
        .never_says("hunter2");
    project
        .run(&["secret", "set", "other"])
        .code(1)
        .says("empty");
    project
        .run(&["secret", "set", "token"])
        .code(1)
        .says("not an encrypted secret");
    project
        .run(&["secret", "set", "other", "-e", "prd"])
        .code(1)
        .says("prod");
    project.write("lodestate.recipients", "\nAGE-SECRET-KEY-1PASTED\n");
    set(&project, &["other"], "value")
        .code(1)
        .says("lodestate.recipients:2")
        .never_says("PASTED");
    assert_eq!(project.read("lodestate.yaml"), before);
}
