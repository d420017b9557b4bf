//! What teams share: composites in git, and the outputs of one project in another.

mod composites;
mod git;
mod outputs;
mod routes;
mod snapshots;

use std::{path::PathBuf, process::Command};

use lodestate_testkit::{Project, run};

/// A git repository at `../library`, as seen from its project.
struct Library<'a>(&'a Project);

impl<'a> Library<'a> {
    /// The project gets a cache of its own, so that a test can empty it.
    fn of(project: &'a Project) -> Self {
        project.set_env("LODESTATE_CACHE", project.root().join("cache"));
        Self(project)
    }

    fn folder(&self) -> PathBuf {
        self.0.root().join("library")
    }

    fn write(&self, path: &str, text: &str) {
        self.0.write(&format!("../library/{path}"), text);
    }

    fn git(&self, args: &[&str]) -> String {
        git(&self.folder(), args)
    }

    /// Commits everything, puts `tag` there, and returns the commit.
    fn release(&self, tag: &str) -> String {
        release(&self.folder(), tag)
    }

    fn clear_cache(&self) {
        std::fs::remove_dir_all(self.0.root().join("cache")).unwrap();
    }
}

fn git(folder: &std::path::Path, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(["-c", "user.name=test", "-c", "user.email=test@example.test"])
        .args(args)
        .current_dir(folder);
    run(&mut git).ok().stdout.trim().to_owned()
}

/// Commits all of `folder`, puts an annotated `tag` there, and returns the commit.
pub(crate) fn release(folder: &std::path::Path, tag: &str) -> String {
    git(folder, &["init", "--quiet", "--initial-branch=main"]);
    git(folder, &["add", "--all"]);
    git(folder, &["commit", "--quiet", "--allow-empty", "-m", tag]);
    git(folder, &["tag", "--force", "-m", tag, tag]);
    git(folder, &["rev-parse", "HEAD"])
}

/// A composite with a text arg `given`, these further `fields`, and these `instances`.
fn composite(fields: &str, instances: &[&str]) -> String {
    format!(
        "type: team.thing.v1
args: {{given: {{type: string, default: none}}}}
inputs: {{k8sCluster: {{entity: k8s.cluster.v1}}}}
defaults: {{k8sCluster: inputs.k8sCluster}}
{fields}
instances:
  {}
",
        instances.join("\n  ")
    )
}
