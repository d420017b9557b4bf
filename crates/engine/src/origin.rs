//! Who runs Lodestate, and from which commit, as the CI system or git tells it.

use std::{path::Path, process::Stdio};

use futures::future::OptionFuture;
use tokio::process::Command;

/// Of GitHub, GitLab, Azure Pipelines, Buildkite, CircleCI and Jenkins. GitHub's first names
/// whoever has run a job again.
const ACTORS: &[&str] = &[
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILD_REQUESTEDFOR",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
    "BUILD_USER_ID",
];
/// Of the same, and of Bitbucket.
const COMMITS: &[&str] = &[
    "GITHUB_SHA",
    "CI_COMMIT_SHA",
    "BUILD_SOURCEVERSION",
    "BUILDKITE_COMMIT",
    "CIRCLE_SHA1",
    "GIT_COMMIT",
    "BITBUCKET_COMMIT",
];

pub(crate) struct Origin {
    pub(crate) actor: String,
    pub(crate) commit: Option<String>,
    /// Whether git has changes under the folder that are not committed.
    pub(crate) is_dirty: bool,
}

impl Origin {
    /// For a run on the project in `folder`.
    pub(crate) async fn of(folder: &Path) -> Self {
        let [actor, commit] = [ACTORS, COMMITS].map(first_set);
        let ask = |is_needed: bool, arguments| {
            OptionFuture::from(is_needed.then(|| git(folder, arguments)))
        };
        // An apply writes the lock file itself.
        let status = [
            "status",
            "--porcelain",
            "-uno",
            "--",
            ".",
            ":!lodestate.lock",
        ];
        let (email, head, changes) = tokio::join!(
            ask(actor.is_none(), &["config", "user.email"]),
            ask(commit.is_none(), &["rev-parse", "--verify", "HEAD"]),
            ask(commit.is_none(), &status),
        );
        Self {
            actor: actor.or(email.flatten()).unwrap_or_else(account),
            commit: commit.or(head.flatten()),
            is_dirty: changes.flatten().is_some(),
        }
    }
}

/// `user@host`.
pub(crate) fn account() -> String {
    let user = first_set(&["USER", "USERNAME", "LOGNAME"]);
    let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
    let system = rustix::system::uname();
    format!("{user}@{}", system.nodename().to_string_lossy())
}

fn first_set(variables: &[&str]) -> Option<String> {
    let mut values = variables.iter().filter_map(|name| std::env::var(name).ok());
    values.find(|value| !value.is_empty())
}

/// What git prints; none if that is nothing, or there is no git or no repository.
async fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("--no-optional-locks")
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .ok()?;
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    (output.status.success() && !text.is_empty()).then_some(text)
}
