//! Checkouts of git repositories, fetched by the user's `git` and pinned by their commits.

use std::path::{Path, PathBuf};

use lodestate_model::{SecretScope, credentials::without_login};
use tempfile::TempDir;
use tokio::process::Command;

use super::lockfile::LockFile;
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    process,
};

/// A hook of the user's own repository has these set, and they would point git at that.
const OWN_REPOSITORY: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];
const SHA256_DIGITS: usize = 64;

/// What the lock file calls `url` at `reference`. It is committed, so this has no login.
pub(super) fn pin_name(url: &str, reference: &str) -> String {
    format!("git+{}#{reference}", without_login(url))
}

/// Fails unless the `pin` of `name` can be a commit's id, as it becomes a folder's name.
pub(super) fn check_pin(name: &str, pin: Option<&str>) -> Result<()> {
    if pin.is_some_and(|it| it.is_empty() || hex::decode(it).is_err()) {
        let message = format!("the pin of {name} in lodestate.lock is not a commit");
        return Err(Error::of(Code::File, message).hint(Hint::Repin));
    }
    Ok(())
}

/// The folder in the cache that has the files of `url` at `reference`: at the commit that is
/// pinned for that, if one is.
pub(crate) async fn checkout(
    url: &str,
    reference: &str,
    with_submodules: bool,
    lock: &LockFile,
    secrets: &SecretScope,
) -> Result<PathBuf> {
    let name = secrets.text(&pin_name(url, reference));
    let pinned = lock.digest(&name);
    check_pin(&name, pinned)?;
    let cache = lodestate_download::cache_dir()?;
    let cache = cache.join(if with_submodules {
        "git"
    } else {
        "git-without-submodules"
    });
    let commit = match pinned.filter(|it| cache.join(it).is_dir()) {
        Some(cached) => cached.to_owned(),
        None => fetch_whole(url, reference, pinned, with_submodules, &cache)
            .await
            .map_err(|error| error.about(format!("cannot fetch {name}")))?,
    };
    if let Some(pinned) = pinned.filter(|it| *it != commit) {
        let message =
            format!("{name} is at {commit}, and the pinned commit {pinned} cannot be had");
        return Err(Error::of(Code::Download, message).hint(Hint::Repin));
    }
    lock.pin_download(&name, &commit);
    Ok(cache.join(commit))
}

/// Puts a commit's files into `cache`, and returns its id.
async fn fetch_whole(
    url: &str,
    reference: &str,
    pinned: Option<&str>,
    with_submodules: bool,
    cache: &Path,
) -> Result<String> {
    let repository = Repository::new(url, cache).await?;
    // Not every server gives a commit by its id.
    let commit = match repository.fetch(pinned.unwrap_or(reference)).await {
        Err(_) if pinned.is_some() => repository.fetch(reference).await?,
        fetched => fetched?,
    };
    repository.check_out(&commit).await?;
    if with_submodules {
        let update = ["submodule", "--quiet", "update", "--init", "--recursive"];
        repository.git(&update).await?;
    }
    repository.keep(Path::new(""), &cache.join(&commit))?;
    Ok(commit)
}

/// An empty repository to fetch into. It is deleted when it is dropped.
pub(super) struct Repository(TempDir);

impl Repository {
    pub(super) async fn new(url: &str, cache: &Path) -> Result<Self> {
        std::fs::create_dir_all(cache).map_err(Error::new)?;
        let repository = Self(tempfile::tempdir_in(cache).map_err(Error::new)?);
        repository.git(&["init", "--quiet"]).await?;
        let add = ["remote", "add", "--", "origin", url];
        repository.git(&add).await?;
        Ok(repository)
    }

    pub(super) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Fetches a tag, branch or commit with no history, and returns the commit's id.
    pub(super) async fn fetch(&self, reference: &str) -> Result<String> {
        if reference.len() == SHA256_DIGITS && hex::decode(reference).is_ok() {
            self.use_sha256().await?;
        }
        let fetch = ["fetch", "--quiet", "--depth=1", "--", "origin", reference];
        match self.git(&fetch).await {
            // Git names the remote's object format, in any language, only when that differs.
            Err(error) if error.to_string().contains(" sha256") => {
                self.use_sha256().await?;
                self.git(&fetch).await?
            }
            fetched => fetched?,
        };
        self.git(&["rev-parse", "FETCH_HEAD^{commit}"]).await
    }

    /// Changes the object format, while there are no objects.
    async fn use_sha256(&self) -> Result<()> {
        self.git(&["config", "core.repositoryFormatVersion", "1"])
            .await?;
        self.git(&["config", "extensions.objectFormat", "sha256"])
            .await
            .map(drop)
    }

    /// Fetches the history of the branch `reference`, and tells whether `commit` is in it. False
    /// if the remote has a tag of that name, which is what git prefers.
    pub(super) async fn is_on_branch(&self, commit: &str, reference: &str) -> Result<bool> {
        let tags = ["ls-remote", "--tags", "--", "origin", reference];
        let is_tag = |line: &str| {
            let name = line.split_whitespace().nth(1).unwrap_or_default();
            name == reference || name.strip_prefix("refs/tags/") == Some(reference)
        };
        if self.git(&tags).await?.lines().any(is_tag) {
            return Ok(false);
        }
        let deepen = [
            "fetch",
            "--quiet",
            "--depth=2147483647",
            "--",
            "origin",
            reference,
        ];
        self.git(&deepen).await?;
        let is_ancestor = ["merge-base", "--is-ancestor", commit, "FETCH_HEAD"];
        Ok(self.git(&is_ancestor).await.is_ok())
    }

    pub(super) async fn check_out(&self, commit: &str) -> Result<()> {
        self.git(&["checkout", "--quiet", commit]).await.map(drop)
    }

    /// Moves the folder `inner` of the checkout to `place`, in one step.
    pub(super) fn keep(self, inner: &Path, place: &Path) -> Result<()> {
        std::fs::remove_dir_all(self.folder().join(".git")).map_err(Error::new)?;
        let folder = PathBuf::from_iter(self.folder().join(inner).components());
        match std::fs::rename(folder, place) {
            // Another run may have fetched it meanwhile.
            Err(error) if !place.is_dir() => Err(Error::new(error)),
            _ => Ok(()),
        }
    }

    async fn git(&self, args: &[&str]) -> Result<String> {
        let mut command = Command::new("git");
        // A relative `core.hooksPath` of the user's would run the fetched repository's own scripts.
        let settings = ["core.autocrlf=false", "core.hooksPath=/dev/null"];
        command
            .args(settings.iter().flat_map(|it| ["-c", it]))
            .args(args);
        command
            .current_dir(self.folder())
            .env("GIT_DEFAULT_HASH", "sha1")
            .env("GIT_TERMINAL_PROMPT", "0");
        for variable in OWN_REPOSITORY {
            command.env_remove(variable);
        }
        let output = process::run("git", &mut command, &[]).await?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
            false => Err(Error::of(Code::Download, complaint(&output.stderr))),
        }
    }
}

/// What git has said, without the lines before the cause and the logins of the URLs that it quotes.
fn complaint(stderr: &[u8]) -> String {
    let said = String::from_utf8_lossy(stderr);
    let is_aside = |line: &&str| line.starts_with("Warning:") || line.trim() == "remote:";
    let said = Vec::from_iter(said.trim().lines().filter(|it| !is_aside(it))).join("\n");
    Vec::from_iter(said.split('\'').map(without_login)).join("'")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_complaint_starts_with_its_cause_and_has_no_token() {
        let said = "Warning: Permanently added 'a.test'\nfatal: could not read Password for 'https://hush@a.test': no";
        assert_eq!(
            super::complaint(said.as_bytes()),
            "fatal: could not read Password for 'https://a.test/': no"
        );
    }
}
