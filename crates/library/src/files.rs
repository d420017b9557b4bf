//! Files from disk, on their way into a ConfigMap or a Secret.

use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use lodestate_model::{
    Context, Error, FilePath, Result,
    files::{File, ReadFiles},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Content;

/// How much a ConfigMap or a Secret holds.
const MOST_BYTES: usize = 1 << 20;

/// A file or a folder on disk.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FileSource {
    /// Its path.
    pub from: FilePath,
    /// Whether it is kept in a Secret. One that was encrypted, or has a private key, always is.
    pub secret: Option<bool>,
    /// `false` leaves what SOPS has encrypted as it is, for the pod to decrypt.
    pub decrypt: Option<bool>,
}

impl FileSource {
    /// The file or folder at `path`.
    pub fn new(path: FilePath) -> Self {
        Self {
            from: path,
            secret: None,
            decrypt: None,
        }
    }

    /// Its files. A secret one is not concealed: it goes into a Secret by its flag.
    pub(crate) fn read(&self, cx: &mut Context<'_>) -> Result<Vec<File>> {
        let answer = cx.ask(&ReadFiles::new(&self.from, self.decrypt != Some(false)))?;
        let mut files = answer.map_err(Error::new)?;
        for file in &mut files {
            file.is_secret |= self.secret == Some(true);
        }
        Ok(files)
    }
}

/// A file's text, or where it is on disk.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(crate) enum FileEntry {
    Text(String),
    From(FileSource),
}

/// Moves each of `entries` among its like.
pub(crate) fn sort(
    entries: &mut IndexMap<String, FileEntry>,
    texts: &mut IndexMap<String, String>,
    sources: &mut IndexMap<String, FileSource>,
) {
    for (path, entry) in entries.drain(..) {
        match entry {
            FileEntry::Text(text) => drop(texts.insert(path, text)),
            FileEntry::From(source) => drop(sources.insert(path, source)),
        }
    }
}

/// Whether a ConfigMap or a Secret can have this key.
pub(crate) fn is_key(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    name.bytes().all(is_plain)
        && (1..=253).contains(&name.len())
        && name != "."
        && !name.starts_with("..")
}

/// Lists the files with these `names` in the plan of the object that was declared last.
pub(crate) fn list(cx: &mut Context<'_>, names: Vec<String>) {
    if let Some(object) = cx.objects().last_mut().filter(|_| !names.is_empty()) {
        object.files = names;
    }
}

/// Fails if `files` are more than one object holds.
pub(crate) fn check_size<'a>(
    files: impl Iterator<Item = (&'a str, &'a File)> + Clone,
) -> Result<()> {
    let size: usize = files.clone().map(|(_, it)| it.content.len()).sum();
    let largest = files.max_by_key(|(_, it)| it.content.len());
    let Some((name, file)) = largest.filter(|_| size > MOST_BYTES) else {
        return Ok(());
    };
    let kib = |bytes: usize| bytes.div_ceil(1 << 10);
    Err(Error::new(match file.content.len() {
        own if own > MOST_BYTES => format!(
            "{name} has {} KiB, and Kubernetes holds 1024 in one object: put it into the image, or on a volume",
            kib(own)
        ),
        own => format!(
            "these files have {} KiB, and Kubernetes holds 1024 in one object: put them into the image, or \
             name them in several parts. The largest is {name}, with {} KiB",
            kib(size),
            kib(own)
        ),
    }))
}

impl Content {
    /// Adds `bytes` as text, if that survives the server's reading it as YAML.
    pub(crate) fn add_bytes(&mut self, key: &str, bytes: &[u8]) -> Result<()> {
        if self.text.contains_key(key) || self.binary.contains_key(key) {
            return Err(Error::new(format!(
                "two files would be called `{key}`: rename one"
            )));
        }
        let is_fragile = |letter: char| {
            (letter.is_control() && !matches!(letter, '\n' | '\r' | '\t'))
                || matches!(
                    letter,
                    '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
                )
        };
        match str::from_utf8(bytes) {
            Ok(text) if !text.contains(is_fragile) => {
                self.text.insert(key.to_owned(), text.to_owned())
            }
            _ => self.binary.insert(key.to_owned(), STANDARD.encode(bytes)),
        };
        Ok(())
    }

    /// Adds the arg `files` of a ConfigMap or a Secret, and returns the keys. A file gets the key
    /// of its entry, and those of a folder get their own names.
    pub(crate) fn add_files(
        &mut self,
        cx: &mut Context<'_>,
        sources: &IndexMap<String, FileSource>,
        is_private: bool,
    ) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for (key, source) in sources {
            let at = |error: Error| error.at(key).at("files");
            for mut file in source.read(cx).map_err(at)? {
                if file.name.is_empty() {
                    file.name.clone_from(key);
                }
                check_key(&file, is_private).map_err(at)?;
                self.add_bytes(&file.name, &file.content).map_err(at)?;
                files.push(file);
            }
        }
        check_size(files.iter().map(|it| (it.name.as_str(), it)))
            .map_err(|error| error.at("files"))?;
        Ok(files.into_iter().map(|it| it.name).collect())
    }
}

fn check_key(
    File {
        name, is_secret, ..
    }: &File,
    is_private: bool,
) -> Result<()> {
    if !is_key(name) {
        return Err(Error::new(format!(
            "`{name}` cannot be a key, which has only letters, digits, `-`, `_` and `.`, and no folder. A \
             workload's own `files` take any name"
        )));
    }
    if *is_secret && !is_private {
        return Err(Error::new(format!(
            "`{name}` holds a secret, and a ConfigMap is not private: use a Secret"
        )));
    }
    Ok(())
}
