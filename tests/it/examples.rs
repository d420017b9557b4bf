//! What the docs and the examples show is true.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lodestate_model::yaml;
use lodestate_testkit::{Project, control_plane};

use crate::offline;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// A copy of an example, so that its lock file is not written into the checkout.
fn copy(example: &Path, project: &Project, folder: &str) {
    for file in files_under(example) {
        let path = Path::new(folder).join(file.strip_prefix(example).unwrap());
        project.write(path.to_str().unwrap(), &fs::read_to_string(&file).unwrap());
    }
}

/// Each way to choose an environment of a project.
fn environments(project: &serde_json::Value) -> Vec<Vec<&str>> {
    match project["environments"].as_object() {
        Some(environments) => environments.keys().map(|name| vec!["-e", name]).collect(),
        None => vec![Vec::new()],
    }
}

#[test]
fn every_example_applies_to_the_sandbox_and_then_has_an_empty_plan() {
    let Some(_) = control_plane() else { return };
    let project = offline("");
    project.run(&["init", "first"]).ok();
    let mut names = vec!["first".to_owned()];
    for example in fs::read_dir(Path::new(ROOT).join("examples")).unwrap().map(|entry| entry.unwrap().path())
    {
        // An example with a binary of its own has a test of its own.
        if example.is_dir() && !example.join("Cargo.toml").exists() {
            let name = example.file_name().unwrap().to_str().unwrap();
            copy(&example, &project, name);
            names.push(name.to_owned());
        }
    }
    for name in &names {
        let file = yaml::documents(name, project.read(&format!("{name}/lodestate.yaml")).as_bytes()).unwrap();
        for environment in environments(&file[0]) {
            let run =
                |command: &[&str]| project.run(&[command, &["--sandbox", "-f", name], &environment].concat());
            run(&["apply", "--yes"]).ok();
            run(&["plan", "--detailed-exitcode"]).ok();
            if name == "shop" {
                run(&["output", "cart.service.host"]).ok().says("cart-app.shop-");
            }
            // The next environment may want the same cluster-wide objects.
            if !environment.is_empty() {
                run(&["destroy", "--yes"]).ok();
            }
        }
    }
    assert!(names.len() > 2, "{names:?}");
}

#[test]
fn the_shops_line_counts_are_those_in_the_guide() {
    let (project, shop) = (offline(""), Path::new(ROOT).join("examples/shop"));
    copy(&shop, &project, "");
    let count = |text: &str| {
        text.lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#') && *line != "---")
            .count()
    };
    let rendered = project.run(&["render", "-e", "prod"]).ok().stdout;
    let own =
        rendered.split("---\n").filter(|document| !document.contains("\nkind: CustomResourceDefinition\n"));
    let guide = fs::read_to_string(Path::new(ROOT).join("docs/guides/components.md")).unwrap();
    for (what, lines) in [
        ("`lodestate.yaml`", count(&project.read("lodestate.yaml"))),
        ("`components/service.yaml`", count(&project.read("components/service.yaml"))),
        ("Rendered for one environment", own.map(count).sum()),
    ] {
        let row = guide.lines().find(|line| line.starts_with(&format!("| {what}"))).unwrap();
        assert!(
            row.ends_with(&format!("| {lines} |")),
            "{what} has {lines} lines, but the guide says: {row}"
        );
    }
}

/// A block that starts with a comment naming a file, such as `# components/web.yaml`, is that file for the
/// blocks after it.
#[test]
fn every_yaml_block_in_the_docs_parses_and_whole_projects_validate() {
    let pages =
        files_under(&Path::new(ROOT).join("docs")).into_iter().chain([Path::new(ROOT).join("README.md")]);
    let (mut problems, mut projects) = (Vec::new(), 0);
    for page in pages.filter(|page| page.exists() && page.extension().is_some_and(|it| it == "md")) {
        let (text, project) = (fs::read_to_string(&page).unwrap(), offline(""));
        for (start, fence) in text.match_indices("```yaml\n") {
            let block = text[start + fence.len()..].split("```").next().unwrap().trim_end_matches(' ');
            let place = format!("{}:{}", page.display(), text[..start].matches('\n').count() + 1);
            let document = match yaml::documents(&place, block.as_bytes()) {
                Ok(documents) => documents.into_iter().next().unwrap_or_default(),
                Err(problem) => {
                    problems.push(problem.render(false));
                    continue;
                }
            };
            let named = block.lines().next().and_then(|line| line.strip_prefix("# "));
            match named
                .filter(|name| name.ends_with(".yaml") && !name.contains(' ') && *name != "lodestate.yaml")
            {
                Some(name) => drop(project.write(name, block)),
                None if document.get("instances").is_some() && document.get("type").is_none() => {
                    fs::write(project.dir().join("lodestate.yaml"), block).unwrap();
                    projects += 1;
                    let runs = environments(&document)
                        .into_iter()
                        .map(|it| project.run(&[vec!["validate"], it].concat()));
                    problems.extend(
                        runs.filter(|run| run.exit_code != Some(0))
                            .map(|run| format!("{place}\n{}", run.stderr)),
                    );
                }
                None => {}
            }
        }
    }
    assert!(problems.is_empty() && projects > 0, "{}", problems.join("\n"));
}

#[test]
fn the_generated_reference_is_current() {
    let project = offline("");
    fs::remove_file(project.dir().join("lodestate.yaml")).unwrap();
    project.run(&["reference", "."]).ok();
    for name in ["cli.md", "components.md"] {
        let committed = fs::read_to_string(Path::new(ROOT).join("docs/reference").join(name)).unwrap();
        assert!(
            committed == project.read(name),
            "{name} is out of date: `cargo run -- reference docs/reference`"
        );
    }
}
