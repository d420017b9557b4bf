//! Checkouts of git repositories, fetched by the user's `git` and pinned by their commits.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::documents::Downloads;
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    process,
};

/// A hook of the user's own repository has these set, and they would point git at that.
const OWN_REPOSITORY: [&str; 3] = ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"];

/// The folder in the cache that has the files of `url` at `reference`: at the commit that is
/// pinned for that, if one is.
pub(crate) async fn checkout(
    url: &str,
    reference: &str,
    downloads: &Downloads<'_>,
) -> Result<PathBuf> {
    let name = downloads
        .secrets
        .text(&format!("git+{}#{reference}", without_login(url)));
    let pinned = downloads.lock.digest(&name);
    if pinned.is_some_and(|it| it.is_empty() || hex::decode(it).is_err()) {
        let message = format!("the pin of {name} in lodestate.lock is not a commit");
        return Err(Error::of(Code::File, message).hint(Hint::Repin));
    }
    let cache = lodestate_sandbox::cache_dir()?.join("git");
    let commit = match pinned.filter(|it| cache.join(it).is_dir()) {
        Some(cached) => cached.to_owned(),
        None => fetch(url, reference, pinned, &cache)
            .await
            .map_err(|error| error.about(format!("cannot fetch {name}")))?,
    };
    if let Some(pinned) = pinned.filter(|it| *it != commit) {
        let message =
            format!("{name} is at {commit}, and the pinned commit {pinned} cannot be had");
        return Err(Error::of(Code::Download, message).hint(Hint::Repin));
    }
    downloads.lock.pin_download(&name, &commit);
    Ok(cache.join(commit))
}

/// Puts a commit's files into `cache`, and returns its id.
async fn fetch(url: &str, reference: &str, pinned: Option<&str>, cache: &Path) -> Result<String> {
    std::fs::create_dir_all(cache).map_err(Error::new)?;
    let scratch = tempfile::tempdir_in(cache).map_err(Error::new)?;
    let work = scratch.path();
    git(work, &["init", "--quiet"]).await?;
    git(work, &["remote", "add", "--", "origin", url]).await?;
    let fetch = async |what| {
        git(
            work,
            &["fetch", "--quiet", "--depth=1", "--", "origin", what],
        )
        .await
    };
    // Not every server gives a commit by its id.
    if pinned.is_none() || fetch(pinned.unwrap_or_default()).await.is_err() {
        fetch(reference).await?;
    }
    git(work, &["checkout", "--quiet", "FETCH_HEAD"]).await?;
    git(
        work,
        &["submodule", "--quiet", "update", "--init", "--recursive"],
    )
    .await?;
    let commit = git(work, &["rev-parse", "HEAD"]).await?;
    std::fs::remove_dir_all(work.join(".git")).map_err(Error::new)?;
    let place = cache.join(&commit);
    match std::fs::rename(work, &place) {
        // Another run may have fetched it meanwhile.
        Err(error) if !place.is_dir() => Err(Error::new(error)),
        _ => Ok(commit),
    }
}

async fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.args(["-c", "core.autocrlf=false"]).args(args);
    command.current_dir(folder).env("GIT_TERMINAL_PROMPT", "0");
    for variable in OWN_REPOSITORY {
        command.env_remove(variable);
    }
    let output = process::run("git", &mut command, &[]).await?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(Error::of(
            Code::Download,
            String::from_utf8_lossy(&output.stderr).trim(),
        )),
    }
}

/// The lock file is committed, and a token may stand in place of a user's name.
fn without_login(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(it) if it.scheme().starts_with("http") => {
            format!("{}://{}", it.scheme(), &it[url::Position::BeforeHost..])
        }
        _ => url.to_owned(),
    }
}
