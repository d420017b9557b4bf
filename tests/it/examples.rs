//! What the docs and the examples show is true.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lodestate_model::yaml;
use lodestate_testkit::{Output, Project, control_plane};
use serde_json::{Value, json};

use crate::{access::can_fetch_gateway_api, offline, teams::release};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Leaves out the Gateway API's CRDs, which would have to be downloaded.
const RENDER_SHOP: &[&str] = &["render", "-e", "prod", "--var", "installGatewayApi=false"];

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect();
    files.sort();
    files
}

/// A copy of an example, so that its lock file is not written into the checkout.
fn copy(example: &Path, project: &Project) {
    for file in files_under(example) {
        let path = file.strip_prefix(example).unwrap();
        project.write(path.to_str().unwrap(), &fs::read_to_string(&file).unwrap());
    }
}

/// Each way to choose an environment of a project.
fn environments(project: &Value) -> Vec<Vec<&str>> {
    match project["environments"].as_object() {
        Some(environments) => environments
            .keys()
            .map(|name| vec!["-e", if name == "pr-*" { "pr-1" } else { name }])
            .collect(),
        None => vec![Vec::new()],
    }
}

/// A project that is a copy of the example with this name.
fn example(name: &str) -> Project {
    let project = offline("");
    copy(&Path::new(ROOT).join("examples").join(name), &project);
    project
}

/// Applies a project to the sandbox, after which its plan must be empty.
#[track_caller]
fn rehearse(project: &Project, flags: &[&str]) {
    project
        .run(&[&["apply", "--yes", "--sandbox"], flags].concat())
        .ok();
    project
        .run(&[&["plan", "--detailed-exitcode", "--sandbox"], flags].concat())
        .ok();
}

#[test]
fn every_small_example_applies_to_the_sandbox_and_then_has_an_empty_plan() {
    let Some(_) = can_fetch_gateway_api().and_then(|()| control_plane()) else {
        return;
    };
    let project = offline("");
    project.run(&["init", "first"]).ok();
    rehearse(&project, &["-f", "first"]);
    let mut rehearsed = 0;
    for entry in fs::read_dir(Path::new(ROOT).join("examples")).unwrap() {
        let folder = entry.unwrap().path();
        let name = folder.file_name().unwrap().to_str().unwrap();
        // These have tests of their own, as has an example with its own binary.
        if !folder.is_dir()
            || ["shop", "teams"].contains(&name)
            || folder.join("Cargo.toml").exists()
        {
            continue;
        }
        let project = example(name);
        project.set_env("BACKUP_KEY", "hush-backups");
        project.set_env("S3_SECRET_KEY", "hush-bucket");
        let file = yaml::documents(name, project.read("lodestate.yaml").as_bytes()).unwrap();
        for environment in environments(&file[0]) {
            rehearse(&project, &environment);
            project
                .run(&[&["destroy", "--yes", "--sandbox"], &environment[..]].concat())
                .ok();
        }
        rehearsed += 1;
    }
    assert!(rehearsed > 0);
}

#[test]
fn the_shop_applies_to_the_sandbox_in_each_environment() {
    let Some(_) = can_fetch_gateway_api().and_then(|()| control_plane()) else {
        return;
    };
    let project = example("shop");
    project
        .run(&["plan", "--sandbox", "-e", "staging"])
        .ok()
        .snapshot("shop_plan");
    for environment in ["staging", "prod"] {
        rehearse(&project, &["-e", environment]);
        let host = project
            .run(&[
                "output",
                "cart.service.host",
                "--sandbox",
                "-e",
                environment,
            ])
            .ok()
            .stdout;
        assert_eq!(
            host,
            format!("cart-app.shop-{environment}.svc.cluster.local\n")
        );
        // The next environment wants the same cluster-wide objects.
        project
            .run(&["destroy", "--yes", "--sandbox", "-e", environment])
            .ok();
    }
}

#[test]
fn the_teams_apply_to_the_sandbox_with_a_composite_that_passes_its_test() {
    let Some(_) = can_fetch_gateway_api().and_then(|()| control_plane()) else {
        return;
    };
    let project = example("teams");
    project.run(&["test", "composites"]).ok();
    release(&project.dir().join("composites"), "v1");
    let chart = format!("chart: {{path: {ROOT}/tests/fixtures/charts/traefik}}");
    let platform = project.read("platform/lodestate.yaml");
    project.write(
        "platform/lodestate.yaml",
        &platform.replace("chart: null", &chart),
    );
    for folder in ["platform", "shop", "blog"] {
        rehearse(&project, &["-f", folder]);
    }
}

#[test]
fn the_examples_render() {
    example("quickstart")
        .run(&["render"])
        .ok()
        .snapshot("quickstart_render");
    example("shop")
        .run(RENDER_SHOP)
        .ok()
        .snapshot("shop_render");
}

#[test]
fn the_quickstarts_first_plan_shows_all_that_it_creates() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = example("quickstart");
    project.use_kubeconfig(cluster.kubeconfig());
    project.run(&["plan"]).ok().snapshot("quickstart_plan");
}

#[test]
fn the_shops_line_counts_are_those_in_the_guide() {
    let project = example("shop");
    let count = |text: &str| {
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#') && *line != "---")
            .count()
    };
    let rendered = project.run(RENDER_SHOP).ok().stdout;
    let guide = fs::read_to_string(Path::new(ROOT).join("docs/guides/components.md")).unwrap();
    for (what, lines) in [
        ("`lodestate.yaml`", count(&project.read("lodestate.yaml"))),
        (
            "`components/service.yaml`",
            count(&project.read("components/service.yaml")),
        ),
        ("Rendered for one environment", count(&rendered)),
    ] {
        let row = guide
            .lines()
            .find(|line| line.starts_with(&format!("| {what}")))
            .unwrap();
        assert!(
            row.ends_with(&format!("| {lines} |")),
            "{what} has {lines} lines, but the guide says: {row}"
        );
    }
}

/// Validates a block that shows only a part of a file, within a project that has the rest.
fn validate_part(part: &Value) -> Output {
    let project = offline("");
    let mut whole = json!({
        "name": "docs", "defaults": {"k8sCluster": "cluster"},
        "instances": {"cluster": {"type": "k8s.existing-cluster.v1"}},
    });
    let instances = &mut whole["instances"];
    let mut composite = json!({
        "type": "docs.web.v1", "args": {"image": {"type": "string"}, "host": {"type": "string"}},
        "inputs": {"cache": {"entity": "valkey.connection.v1"}, "database": {"entity": "postgresql.connection.v1"}},
        "instances": {},
    });
    let (key, value) = part.as_object().unwrap().iter().next().unwrap();
    match key.as_str() {
        "patches" => {
            let chart =
                json!({"repo": "oci://example.test/charts", "name": "podinfo", "version": "1.0.0"});
            instances["it"] =
                json!({"type": "k8s.helm-chart.v1", "args": {"chart": chart, key: value}});
        }
        "waitFor" => {
            let object = |kind, name| json!({"apiVersion": "docs.test/v1", "kind": kind, "metadata": {"name": name}});
            let objects = [object("Bucket", "uploads"), object("Backup", "first")];
            instances["it"] =
                json!({"type": "k8s.manifests.v1", key: value, "args": {"objects": objects}});
        }
        "cluster" => {
            instances[key] = value.clone();
            for (name, endpoint) in [("one", "203.0.113.1"), ("two", "203.0.113.2")] {
                instances[name] =
                    json!({"type": "common.existing-server.v1", "args": {"endpoint": endpoint}});
            }
        }
        "components" => {
            project.write(
                &format!("../library/{}/web.yaml", value[0]["path"].as_str().unwrap()),
                &composite.to_string(),
            );
            release(
                &project.root().join("library"),
                value[0]["ref"].as_str().unwrap(),
            );
            project.set_env("LODESTATE_CACHE", project.root().join("cache"));
            whole[key] = value.clone();
            whole[key][0]["git"] = "../library".into();
        }
        "tests" => {
            composite[key] = value.clone();
            composite["inputs"]["cache"]["required"] = false.into();
            composite["inputs"]["database"]["required"] = false.into();
            project.write("web.yaml", &composite.to_string());
            return project.run(&["test", "web.yaml", "--update"]);
        }
        other => panic!("no project is known for a block that starts with `{other}`"),
    }
    project.set_yaml(&whole.to_string());
    project.run(&["validate"])
}

/// A block that starts with a comment naming a file, such as `# components/web.yaml`, is
/// that file for the blocks after it.
#[test]
fn every_yaml_block_in_the_docs_validates() {
    let pages = files_under(&Path::new(ROOT).join("docs"))
        .into_iter()
        .chain([Path::new(ROOT).join("README.md")]);
    let mut problems = Vec::new();
    let mut projects = 0;
    for page in pages.filter(|page| page.exists() && page.extension().is_some_and(|it| it == "md"))
    {
        let text = fs::read_to_string(&page).unwrap();
        let project = offline("");
        for (start, fence) in text.match_indices("```yaml\n") {
            let block = text[start + fence.len()..]
                .split("```")
                .next()
                .unwrap()
                .trim_end_matches(' ');
            let place = format!(
                "{}:{}",
                page.display(),
                text[..start].matches('\n').count() + 1
            );
            let document = match yaml::documents(&place, block.as_bytes()) {
                Ok(documents) => documents.into_iter().next().unwrap_or_default(),
                Err(problem) => {
                    problems.push(problem.render(false));
                    continue;
                }
            };
            let named = block
                .lines()
                .next()
                .and_then(|line| line.strip_prefix("# "));
            match named.filter(|name| {
                name.ends_with(".yaml") && !name.contains(' ') && *name != "lodestate.yaml"
            }) {
                Some(name) => drop(project.write(name, block)),
                None if document.get("instances").is_some() && document.get("type").is_none() => {
                    fs::write(project.dir().join("lodestate.yaml"), block).unwrap();
                    projects += 1;
                    project.write("charts/postgres/Chart.yaml", "name: postgres");
                    let runs = environments(&document)
                        .into_iter()
                        .map(|it| project.run(&[vec!["validate"], it].concat()));
                    problems.extend(
                        runs.filter(|run| run.exit_code != Some(0))
                            .map(|run| format!("{place}\n{}", run.stderr)),
                    );
                }
                // `pipelines` runs that one.
                None if document.get("jobs").is_some() => {}
                None => {
                    let output = validate_part(&document);
                    problems.extend(
                        (output.exit_code != Some(0))
                            .then(|| format!("{place}\n{}", output.stderr)),
                    );
                }
            }
        }
    }
    assert!(
        problems.is_empty() && projects > 0,
        "{}",
        problems.join("\n")
    );
}

#[test]
fn the_reference_lists_every_error_code() {
    let read = |path| fs::read_to_string(Path::new(ROOT).join(path)).unwrap();
    // The designer's types are generated from the engine's, and have the codes as one union.
    let types = read("crates/designer/web/src/api/generated.ts");
    let union = types
        .lines()
        .find(|line| line.starts_with("export type Code = "))
        .unwrap();
    let codes: Vec<_> = union.split('"').skip(1).step_by(2).collect();
    let reference = read("docs/reference/errors.md");
    let listed = reference
        .lines()
        .filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    assert_eq!(Vec::from_iter(listed), codes);
}

#[test]
fn the_generated_reference_is_current() {
    let project = offline("");
    fs::remove_file(project.dir().join("lodestate.yaml")).unwrap();
    project.run(&["reference", "."]).ok();
    for name in ["cli.md", "components.md"] {
        let committed =
            fs::read_to_string(Path::new(ROOT).join("docs/reference").join(name)).unwrap();
        assert!(
            committed == project.read(name),
            "{name} is out of date: `cargo run -- reference docs/reference`"
        );
    }
}
