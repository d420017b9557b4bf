//! Reading manifests and values from files, folders, globs and URLs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::try_join_all;
use lodestate_model::{
    SecretScope,
    json::{entries, items},
    project::{Diagnostics, Files},
    question::{Document, Source},
    yaml,
};
use lodestate_sandbox::Progress;
use parking_lot::Mutex;
use serde_json::Value;

use super::{files::InputFiles, lockfile::LockFile};
use crate::{
    ciphertext,
    code::Code,
    disk::Disk,
    error::{Error, Result},
};

/// How many keys and values the documents of one run may have. Each takes some hundred bytes.
const VALUE_LIMIT: usize = 3_000_000;
/// Larger files are parsed one at a time, so that the count can stop them.
const LARGE: usize = 1 << 18;

/// The number of keys and values that a run has read.
#[derive(Clone, Default)]
pub(crate) struct Tally(Arc<Mutex<usize>>);

/// What it takes to download a document and pin it.
pub(crate) struct Downloads<'a> {
    pub(crate) lock: &'a LockFile,
    pub(crate) progress: Progress,
    /// The lock file is committed, so a URL with a token in it is pinned without the token.
    pub(crate) secrets: &'a SecretScope,
}

pub(crate) fn is_url(source: &Source) -> bool {
    source.location.contains("://")
}

/// Whether a document stands for a file that holds nothing, or is a list of no objects.
pub(crate) fn is_empty(document: &Value) -> bool {
    document.is_null() || (document["kind"] == "List" && items(&document["items"]).is_empty())
}

/// The documents in all the `sources`, in order. A file that holds none gives a null.
pub(crate) async fn load(
    sources: &[Source],
    files: &Arc<InputFiles>,
    tally: &Tally,
    downloads: &Downloads<'_>,
) -> Result<Vec<Document>> {
    let mut loads = Vec::new();
    for source in sources {
        loads.push(load_one(source, files.clone(), tally.clone(), downloads));
    }
    Ok(try_join_all(loads).await?.into_iter().flatten().collect())
}

async fn load_one(
    source: &Source,
    files: Arc<InputFiles>,
    tally: Tally,
    downloads: &Downloads<'_>,
) -> Result<Vec<Document>> {
    let location = source.location.clone();
    // A download is an input by its pin, and not by its place in the cache.
    let download = if is_url(source) {
        Some(downloads.fetch(source).await?)
    } else {
        None
    };
    let read = move || {
        if let Some(download) = download {
            return parse(&location, &download, &Disk, &tally);
        }
        let mut documents = Vec::new();
        for file in find(&files, &location)? {
            documents.extend(parse(&file.display().to_string(), &file, &*files, &tally)?);
        }
        Ok(documents)
    };
    tokio::task::spawn_blocking(read)
        .await
        .map_err(Error::new)?
}

impl Downloads<'_> {
    async fn fetch(&self, source: &Source) -> Result<PathBuf> {
        let name = self.secrets.text(&source.location);
        let pinned = source.sha256.as_deref().or(self.lock.digest(&name));
        let download =
            lodestate_sandbox::download(&source.location, pinned, &self.progress).await?;
        self.lock.pin_download(&name, &download.sha256);
        Ok(download.path)
    }
}

fn parse(origin: &str, file: &Path, files: &dyn Files, tally: &Tally) -> Result<Vec<Document>> {
    let unreadable = |error| Error::of(Code::File, format!("cannot read {origin}: {error}"));
    let bytes = files.read(file).map_err(unreadable)?;
    let too_many = || {
        let message = format!(
            "with {origin}, manifests and values files have more than {VALUE_LIMIT} keys and values"
        );
        Error::of(Code::File, message).advise("Split the project")
    };
    let turn = (bytes.len() > LARGE).then(|| tally.0.lock());
    if turn.as_ref().is_some_and(|count| **count > VALUE_LIMIT) {
        return Err(too_many());
    }
    let mut values =
        yaml::documents(origin, &bytes).map_err(|diagnostic| Diagnostics(vec![diagnostic]))?;
    let mut count = turn.unwrap_or_else(|| tally.0.lock());
    *count += values.iter().map(size).sum::<usize>();
    if *count > VALUE_LIMIT {
        return Err(too_many());
    }
    drop(count);
    for value in &values {
        ciphertext::refuse_within(value).map_err(|error| error.about(origin))?;
    }
    if values.is_empty() {
        values.push(Value::Null);
    }
    Ok(values
        .into_iter()
        .map(|value| Document {
            origin: origin.to_owned(),
            value,
        })
        .collect())
}

fn size(value: &Value) -> usize {
    let fields = entries(value).map(|(_, field)| 1 + size(field));
    1 + fields.chain(items(value).iter().map(size)).sum::<usize>()
}

/// Finding nothing is an error, or a mistyped pattern would prune all that it used to match.
fn find(files: &InputFiles, location: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(location);
    if files.is_file(path) {
        return Ok(vec![path.to_owned()]);
    }
    let is_folder = files.is_folder(path);
    let pattern = if is_folder {
        path.join("*")
    } else {
        path.to_owned()
    };
    let mut found = files
        .glob(&pattern)
        .map_err(|error| Error::of(Code::File, error).about(location))?;
    if is_folder {
        found.retain(|file| {
            file.extension()
                .is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
        });
    }
    if found.is_empty() {
        let lack = if is_folder {
            "holds no .yaml, .yml or .json file"
        } else {
            "matches no file"
        };
        return Err(Error::of(Code::File, format!("{location} {lack}")));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_of_a_run_share_one_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a: [1, 2]").unwrap();
        let tally = Tally(Arc::new(Mutex::new(VALUE_LIMIT - 5)));
        let read = || parse("one.yaml", file.path(), &Disk, &tally).map(|it| it.len());
        assert_eq!(read().unwrap(), 1);
        assert!(read().unwrap_err().to_string().contains("with one.yaml"));
    }
}
