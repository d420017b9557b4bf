//! Reading manifests and values from files, folders, globs and URLs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::try_join_all;
use lodestate_model::{
    project::{Diagnostics, Files},
    question::{Document, Documents, Source},
    yaml,
};

use crate::{
    Disk, Error, Result,
    run::{Reach, Run},
};

/// The documents; `None` if some are downloads and the run may not download.
pub(crate) async fn load(run: &Arc<Run>, question: Documents) -> Result<Option<Vec<Document>>> {
    let is_url = |source: &Source| source.location.contains("://");
    if run.reach == Reach::Files && question.sources.iter().any(is_url) {
        return Ok(None);
    }
    let locate = async |source: &Source| {
        if is_url(source) {
            return Ok(vec![(source.location.clone(), download(run, source).await?)]);
        }
        Ok::<_, Error>(
            files(&source.location)?.into_iter().map(|file| (file.display().to_string(), file)).collect(),
        )
    };
    let files = try_join_all(question.sources.iter().map(locate)).await?;
    let parse = move || {
        let mut documents = Vec::new();
        for (origin, file) in files.into_iter().flatten() {
            let bytes = read(&file).map_err(|error| error.about(format!("cannot read {origin}")))?;
            let values =
                yaml::documents(&origin, &bytes).map_err(|diagnostic| Diagnostics(vec![diagnostic]))?;
            documents.extend(values.into_iter().map(|value| Document { origin: origin.clone(), value }));
        }
        Ok(Some(documents))
    };
    tokio::task::spawn_blocking(parse).await.map_err(Error::new)?
}

/// A file's bytes, unless it is too large.
pub(crate) fn read(file: &Path) -> Result<Vec<u8>> {
    Disk.read(file).map_err(Error::new)
}

async fn download(run: &Arc<Run>, source: &Source) -> Result<PathBuf> {
    let url = &source.location;
    // The lock file is committed, so a URL with a token in it is pinned without the token.
    let name = run.masker.text(url);
    let pinned = source.sha256.as_deref().or(run.lock.digest(&name));
    let download = lodestate_sandbox::download(url, pinned, &run.downloads()).await?;
    run.lock.pin_download(&name, &download.sha256);
    Ok(download.path)
}

/// Finding nothing is an error, or a mistyped pattern would prune all that it used to match.
fn files(location: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(location);
    // The project's own folder may have brackets or stars in its name.
    let base = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new(""));
    let pattern = match path.strip_prefix(base).unwrap_or(path) {
        _ if path.is_file() => return Ok(vec![path.to_owned()]),
        _ if path.is_dir() => Path::new("*"),
        rest => rest,
    };
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options)
        .map_err(|error| Error::new(format!("{location}: {}", error.msg)))?;
    let is_manifest =
        |file: &PathBuf| file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    let mut files = matches.collect::<Result<Vec<_>, _>>().map_err(Error::new)?;
    files.retain(|file| file.is_file() && (!path.is_dir() || is_manifest(file)));
    if files.is_empty() {
        let lack = if path.is_dir() { "holds no .yaml, .yml or .json file" } else { "matches no file" };
        return Err(Error::new(format!("{location} {lack}")));
    }
    Ok(files)
}
