//! Getting a chart from a repository or registry: the mirror first, then the cache, then
//! `helm pull`.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use lodestate_model::{
    chart::{Chart, is_exact},
    json::items,
    yaml,
};
use serde_json::Value;
use tempfile::NamedTempFile;
use url::Url;

use super::{
    files::ChartFiles,
    program::{Helm, run},
};
use crate::{
    disk::Disk,
    error::{Error, Result},
};

/// A chart in a repository or registry.
#[derive(Clone, Copy)]
pub(super) struct Remote<'a> {
    repo: &'a str,
    name: &'a str,
    version: Option<&'a str>,
}

/// What a repository that the user has not added is called.
const ALIAS: &str = "lodestate";

impl<'a> Remote<'a> {
    pub(super) fn of(chart: &'a Chart) -> Option<Self> {
        let repo = chart.repo.as_deref()?.trim_end_matches('/');
        Some(Self {
            repo,
            name: chart.name.as_deref()?,
            version: chart.version.as_deref(),
        })
    }

    /// The same chart at exactly this `version`.
    pub(super) fn at(self, version: &'a str) -> Self {
        Self {
            version: Some(version),
            ..self
        }
    }

    /// Its name in messages and in the lock file.
    pub(super) fn id(&self) -> String {
        format!(
            "{}/{}@{}",
            self.repo,
            self.name,
            self.version.unwrap_or("latest")
        )
    }

    /// The chart's files. An archive that does not match `pin` is refused, and is never cached.
    pub(super) async fn fetch(&self, helm: &Helm<'_>, pin: Option<&str>) -> Result<ChartFiles> {
        if let Some(mirrored) = self.mirrored().filter(|path| path.is_file()) {
            return ChartFiles::read_archive(&mirrored, pin, &Disk);
        }
        let cache = lodestate_download::cache_dir()
            .map_err(Error::new)?
            .join("charts");
        if let Some(Ok(cached)) = pin.map(|pin| {
            ChartFiles::read_archive(&cache.join(format!("{pin}.tgz")), Some(pin), &Disk)
        }) {
            return Ok(cached);
        }
        let archive = self.pull(helm, pin).await.map_err(|error| {
            let mirrored = self.mirrored();
            let lack = mirrored.map(|it| format!(", and the mirror has no {}", it.display()));
            error.about(format!(
                "cannot fetch {}{}",
                self.id(),
                lack.unwrap_or_default()
            ))
        })?;
        let files = ChartFiles::unpack(&archive, pin, &self.id())?;
        let keep = || {
            fs::create_dir_all(&cache)?;
            let mut file = NamedTempFile::new_in(&cache)?;
            file.write_all(&archive)?;
            file.persist(cache.join(format!("{}.tgz", files.digest)))?;
            std::io::Result::Ok(())
        };
        keep()
            .map_err(|error| Error::new(format!("cannot write to {}: {error}", cache.display())))?;
        Ok(files)
    }

    fn mirrored(&self) -> Option<PathBuf> {
        let mirror = std::env::var_os("LODESTATE_MIRROR").filter(|mirror| !mirror.is_empty())?;
        let url = Url::parse(self.repo).ok()?;
        let folder = Path::new(&mirror)
            .join(url.host_str()?)
            .join(url.path().trim_start_matches('/'));
        Some(folder.join(format!("{}-{}.tgz", self.name, self.version?)))
    }

    async fn pull(&self, helm: &Helm<'_>, pin: Option<&str>) -> Result<Vec<u8>> {
        let _turn = helm.turn().await?;
        let scratch = tempfile::tempdir().map_err(Error::new)?;
        let indexes = scratch.path().join("indexes");
        let command = async |arguments: &[&str]| {
            let mut command = helm.command().await?;
            // Helm's own caches may be stale, and are the user's.
            command.env("HELM_REPOSITORY_CACHE", &indexes);
            command.env("HELM_CONTENT_CACHE", scratch.path().join("content"));
            run(command.args(arguments), "").await
        };
        let destination = format!("--destination={}", scratch.path().display());
        let pull = async |version: Option<&str>, source: &[&str]| {
            let version = format!("--version={}", version.unwrap_or_default());
            command(&[&["pull", &destination, &version], source].concat()).await
        };

        if self.repo.starts_with("oci://") {
            let reference = format!("{}/{}", self.repo, self.name);
            match pull(self.version, &[&reference]).await {
                Err(error)
                    if self.is_loopback()
                        && error.to_string().contains("HTTP response to HTTPS") =>
                {
                    pull(self.version, &["--plain-http", &reference]).await?
                }
                pulled => pulled?,
            };
        } else {
            // Helm uses a repository's stored credentials only when it is called by its alias.
            // Given a URL, it wants the indexes of all the user's repositories.
            let own_list = format!(
                "--repository-config={}",
                scratch.path().join("own/repositories.yaml").display()
            );
            let (alias, list) = match self.alias(command(&["repo", "list", "--output=json"]).await)
            {
                Some(alias) => {
                    command(&["repo", "update", "--", &alias]).await?;
                    (alias, Vec::new())
                }
                None => {
                    command(&["repo", "add", &own_list, "--", ALIAS, self.repo]).await?;
                    (ALIAS.to_owned(), vec![own_list.as_str()])
                }
            };
            let pinned = pin.and_then(|pin| {
                self.version_with(pin, &indexes.join(format!("{alias}-index.yaml")))
            });
            let reference = format!("{alias}/{}", self.name);
            pull(
                pinned.as_deref().or(self.version),
                &[&list[..], &["--", &reference]].concat(),
            )
            .await?;
        }
        let entries = fs::read_dir(scratch.path()).map_err(Error::new)?;
        let archive = entries
            .flatten()
            .map(|entry| entry.path())
            .find(|path| path.is_file());
        fs::read(archive.ok_or_else(|| Error::new("helm saved no archive"))?).map_err(Error::new)
    }

    /// For a range, the version whose archive has this `digest` in the repository's `index`.
    fn version_with(&self, digest: &str, index: &Path) -> Option<String> {
        if self.version.is_some_and(is_exact) {
            return None;
        }
        let index = yaml::documents("", &fs::read(index).ok()?).ok()?;
        let mut versions = items(&index.first()?["entries"][self.name]).iter();
        Some(
            versions.find(|it| it["digest"] == digest)?["version"]
                .as_str()?
                .to_owned(),
        )
    }

    /// The user's name for this repository. Helm 3 fails to list them when there are none.
    fn alias(&self, listed: Result<String>) -> Option<String> {
        let repositories: Vec<Value> = serde_json::from_str(&listed.ok()?).ok()?;
        let same = |entry: &&Value| {
            entry["url"].as_str().map(|url| url.trim_end_matches('/')) == Some(self.repo)
        };
        Some(repositories.iter().find(same)?["name"].as_str()?.to_owned())
    }

    fn is_loopback(&self) -> bool {
        Url::parse(self.repo)
            .is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")))
    }
}
