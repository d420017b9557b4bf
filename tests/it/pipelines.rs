//! The recipes of `docs/guides/ci.md`, taken from that page and run for two releases.

use std::{collections::BTreeSet, fs, path::Path};

use lodestate_model::yaml;
use lodestate_testkit::{BUSYBOX, Cluster, Output, Project, node, program, run};
use serde_json::json;

use crate::{BINARY, project};

const PAGE: &str = include_str!("../../docs/guides/ci.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language))
}

fn stage(name: &str) -> &'static str {
    let starts = [format!("| {name} | `"), format!("| [{name}](")];
    let mut rows = PAGE.lines();
    let row = rows.find(|line| starts.iter().any(|it| line.starts_with(it)));
    row.and_then(|row| row.split('`').nth(1)).unwrap()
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

/// The guide's project, with an image that can run here and has its tag in a variable.
fn shop(cluster: &Cluster) -> Project {
    let serving = format!(
        "image: {BUSYBOX}, command: [sh, -c, 'trap exit TERM; httpd -f -p 8080 & wait'], environment: {{TAG: '${{{{ vars.tag }}}}'}}"
    );
    let yaml = blocks("yaml").next().unwrap();
    let yaml = yaml
        .replace("name: shop", "name: $NAME")
        .replace("namespace: shop", "namespace: $NS")
        .replace("namespace: \"shop", "namespace: \"$NS")
        .replace(r#"image: "example/web:${{ vars.tag }}""#, &serving);
    let project = project(cluster, &yaml);
    project.set_env("PR", "7");
    project
}

/// The tag in the namespace that ends in `suffix`, if the workload is there.
fn deployed(cluster: &Cluster, project: &Project, suffix: &str) -> Option<String> {
    let namespace = format!("{}{suffix}", project.namespace);
    let web = cluster.get("apps/v1", "Deployment", &namespace, "web")?;
    let tag = &web["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"];
    tag.as_str().map(str::to_owned)
}

#[test]
fn every_recipe_works_release_after_release() {
    let (Some(cluster), Some(_)) = (node(), program("jq")) else {
        return;
    };
    let project = shop(cluster);
    let mut used = BTreeSet::new();
    let mut go = |names: &[&'static str]| {
        for name in names {
            shell(&project, stage(name)).ok();
            used.insert(*name);
        }
    };
    for (tag, deploy) in [
        ("1.10", &["Deploy at once"][..]),
        ("12345e6", &["Save a plan", "Deploy"]),
        ("007", &["Preview", "Deploy at once"]),
    ] {
        project.set_env("TAG", tag);
        go(&["Lint", "Rehearse", "Review"]);
        go(deploy);
        go(&["Detect drift", "Check health"]);
        let scripts = blocks("sh").collect::<String>();
        shell(&project, &format!("{scripts}echo $host"))
            .ok()
            .says(&format!("web.{}", project.namespace));
        assert_eq!(deployed(cluster, &project, "").unwrap(), tag);
    }
    go(&["Roll back", "Detect drift"]);
    assert_eq!(deployed(cluster, &project, "").unwrap(), "12345e6");
    project.run(&["sandbox", "down"]).ok();
    let stages = PAGE.lines().filter(|line| line.contains(" | `lodestate "));
    assert_eq!(stages.count(), used.len(), "a stage is not tried");
}

#[test]
fn the_workflow_reviews_previews_deploys_and_rolls_back() {
    let Some(cluster) = node() else { return };
    let project = shop(cluster);
    let workflow = blocks("yaml").nth(1).unwrap();
    let workflow = yaml::documents("workflow", workflow.as_bytes()).unwrap();
    let jobs = &workflow[0]["jobs"];
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    let reader = cluster.account("", &rules);
    let temporary = project.root().join("tmp");
    project.set_env("RUNNER_TEMP", &temporary);
    project.set_env("GITHUB_ENV", temporary.join("env"));
    project.set_env("GITHUB_STEP_SUMMARY", temporary.join("summary"));
    project.use_kubeconfig(&temporary.join("none"));

    let mut used = BTreeSet::new();
    let mut go = |name: &'static str| {
        used.insert(name);
        let job = &jobs[name];
        let user = if job["environment"] == "read" {
            &reader
        } else {
            cluster
        };
        project.set_env("CLUSTER", fs::read_to_string(user.kubeconfig()).unwrap());
        // Each job has a new checkout, and this project commits no lock file.
        let mut script = "rm -f lodestate.lock; gh() { cat \"$5\"; }\n".to_owned();
        for step in job["steps"].as_array().unwrap() {
            let run = step["run"].as_str();
            script.extend(run.map(|it| format!("{it}\nexport $(cat \"$GITHUB_ENV\")\n")));
        }
        shell(&project, &script).ok()
    };
    for tag in ["first", "second"] {
        project.set_env("TAG", tag);
        go("review").says("### Plan for");
        go("preview");
        assert_eq!(deployed(cluster, &project, "-pr-7").unwrap(), tag);
        go("plan");
        go("deploy");
        go("drift");
    }
    go("end-preview");
    assert_eq!(deployed(cluster, &project, "-pr-7"), None);
    assert_eq!(deployed(cluster, &project, "").unwrap(), "second");
    go("rollback");
    assert_eq!(deployed(cluster, &project, "").unwrap(), "first");
    assert_eq!(used.len(), jobs.as_object().unwrap().len());
}
