//! The recipes of `docs/guides/ci.md`, taken from that page and run for two releases.

use std::path::Path;

use lodestate_testkit::{BUSYBOX, Output, Project, node, program, run};

use crate::{BINARY, project};

const PAGE: &str = include_str!("../../docs/guides/ci.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language))
}

fn stage(name: &str) -> &'static str {
    let row = PAGE
        .lines()
        .find_map(|line| line.strip_prefix(&format!("| {name} | `")));
    row.and_then(|row| row.split('`').next()).unwrap()
}

#[track_caller]
fn shell(project: &Project, script: &str) -> Output {
    let like = project.command(&[]);
    let mut shell = std::process::Command::new("bash");
    shell.env_clear().envs(
        like.get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let folder = Path::new(BINARY).parent().unwrap().display();
    shell.env(
        "PATH",
        format!("{folder}:{}", std::env::var("PATH").unwrap()),
    );
    run(shell
        .current_dir(project.dir())
        .args(["-eo", "pipefail", "-c", script]))
}

#[test]
fn every_recipe_works_release_after_release() {
    let (Some(cluster), Some(_)) = (node(), program("jq")) else {
        return;
    };
    let [yaml, job] = Vec::from_iter(blocks("yaml")).try_into().unwrap();
    let serving = format!(
        "image: {BUSYBOX}, command: [httpd, -f, -p, '8080'], environment: {{TAG: '${{{{ vars.tag }}}}'}}"
    );
    let yaml = yaml
        .replace("name: shop", "name: $NAME")
        .replace("namespace: shop", "namespace: $NS")
        .replace(r#"image: "example/web:${{ vars.tag }}""#, &serving);
    let project = project(cluster, &yaml);
    let (_, job) = job.split_once("run: |").unwrap();
    project.set_env(
        "CLUSTER",
        std::fs::read_to_string(cluster.kubeconfig()).unwrap(),
    );
    project.set_env("RUNNER_TEMP", project.root().join("tmp"));

    for (tag, deploy) in [
        ("1.10", stage("Deploy")),
        ("12345e6", job),
        ("007", stage("Deploy")),
    ] {
        project.set_env("TAG", tag);
        project.set_env("GITHUB_SHA", tag);
        for name in ["Lint", "Rehearse", "Review"] {
            shell(&project, stage(name)).ok();
        }
        shell(&project, deploy).ok();
        for name in ["Detect drift", "Check health"] {
            shell(&project, stage(name)).ok();
        }
        let scripts = blocks("sh").collect::<String>();
        shell(&project, &format!("{scripts}echo $host"))
            .ok()
            .says(&format!("web.{}", project.namespace));
        let web = cluster
            .get("apps/v1", "Deployment", &project.namespace, "web")
            .unwrap();
        assert_eq!(
            web["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"],
            tag
        );
    }
    project.run(&["sandbox", "down"]).ok();
    let stages = PAGE.lines().filter(|line| line.contains(" | `lodestate "));
    assert_eq!(
        stages.count(),
        6,
        "a new stage needs its place in this test"
    );
}
