//! Reading manifests and values from files, folders, globs and URLs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::try_join_all;
use lodestate_download::Progress;
use lodestate_model::{
    SecretScope,
    json::{entries, items},
    project::{Diagnostics, Files},
    question::{Document, Source},
    yaml,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::{
    files::InputFiles,
    lockfile::LockFile,
    sops::{Encrypted, Sops},
};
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

/// A file that has been read, and decrypted if need be.
struct Text {
    origin: String,
    content: Vec<u8>,
    /// Its values that were encrypted, and that stand outside a Secret's data.
    secrets: Vec<String>,
}

/// The documents in all the `sources`, in order. A file that holds none gives a null. There is
/// no answer if it takes `sops`, and there is none to be run.
pub(crate) async fn load(
    sources: &[Source],
    files: &Arc<InputFiles>,
    tally: &Tally,
    downloads: &Downloads<'_>,
    sops: Option<&Sops>,
) -> Result<Option<Vec<Document>>> {
    let mut loads = Vec::new();
    for source in sources {
        loads.push(load_one(
            source,
            files.clone(),
            tally.clone(),
            downloads,
            sops,
        ));
    }
    let loaded: Option<Vec<_>> = try_join_all(loads).await?.into_iter().collect();
    Ok(loaded.map(|all| all.into_iter().flatten().collect()))
}

async fn load_one(
    source: &Source,
    files: Arc<InputFiles>,
    tally: Tally,
    downloads: &Downloads<'_>,
    sops: Option<&Sops>,
) -> Result<Option<Vec<Document>>> {
    let location = source.location.clone();
    // A download is an input by its pin, and not by its place in the cache.
    let download = if is_url(source) {
        Some(downloads.fetch(source).await?)
    } else {
        None
    };
    let inputs = files.clone();
    let read_all = move || match download {
        Some(download) => Ok(vec![read(location, &download, &Disk)?]),
        None => find(&inputs, &location)?
            .iter()
            .map(|file| read(file.display().to_string(), file, &*inputs))
            .collect(),
    };
    let mut texts = Vec::new();
    for (mut text, encrypted) in spawn_blocking(read_all).await.map_err(Error::new)?? {
        if let Some(encrypted) = encrypted {
            files.seals.allow_decrypting(Path::new(&text.origin))?;
            let Some(sops) = sops else { return Ok(None) };
            let decrypted = sops.decrypt(&files.name(&text.origin), encrypted).await?;
            text.content.clone_from(&decrypted.content);
            text.secrets.clone_from(&decrypted.in_the_open);
        }
        texts.push(text);
    }
    let parse_all = move || {
        let mut documents = Vec::new();
        for text in texts {
            documents.extend(parse(text, &tally)?);
        }
        Ok(Some(documents))
    };
    spawn_blocking(parse_all).await.map_err(Error::new)?
}

fn read(origin: String, file: &Path, files: &dyn Files) -> Result<(Text, Option<Encrypted>)> {
    let unreadable = |error| Error::of(Code::File, format!("cannot read {origin}: {error}"));
    let content = files.read(file).map_err(unreadable)?;
    let encrypted = Encrypted::of(Path::new(&origin), &content);
    let text = Text {
        origin,
        content,
        secrets: Vec::new(),
    };
    Ok((text, encrypted))
}

impl Downloads<'_> {
    pub(crate) async fn fetch(&self, source: &Source) -> Result<PathBuf> {
        let name = self.secrets.text(&source.location);
        let pinned = source.sha256.as_deref().or(self.lock.digest(&name));
        let download =
            lodestate_download::download(&source.location, pinned, &self.progress).await?;
        self.lock.pin_download(&name, &download.sha256);
        Ok(download.path)
    }
}

fn parse(text: Text, tally: &Tally) -> Result<Vec<Document>> {
    let Text {
        origin,
        content: bytes,
        mut secrets,
    } = text;
    let origin = origin.as_str();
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
            secrets: std::mem::take(&mut secrets),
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
        let text = || read("one.yaml".into(), file.path(), &Disk).unwrap().0;
        let read = || parse(text(), &tally).map(|it| it.len());
        assert_eq!(read().unwrap(), 1);
        assert!(read().unwrap_err().to_string().contains("with one.yaml"));
    }
}
