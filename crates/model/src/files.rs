//! Files on the user's disk, as a unit gets them.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use crate::{Context, Error, FilePath, Question, Result};

/// Reads a file, or all the files under a folder. Units ask this through [`Context::read_files`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReadFiles {
    /// The absolute path.
    pub path: FilePath,
    /// Whether what SOPS has encrypted is decrypted.
    pub decrypt: bool,
}

impl ReadFiles {
    /// The question about `path`.
    #[doc(hidden)]
    pub fn new(path: &FilePath, decrypt: bool) -> Self {
        let path = path.clone();
        Self { path, decrypt }
    }
}

impl Question for ReadFiles {
    const TOPIC: &'static str = "files";
    /// At least one file, or why they cannot be had.
    type Answer = Result<Vec<File>, String>;
}

/// One file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct File {
    /// Its path under the folder that was asked for. Empty if it was asked for itself.
    pub name: String,
    /// Its content.
    #[serde(serialize_with = "encode", deserialize_with = "decode")]
    pub content: Vec<u8>,
    /// Whether its owner may run it.
    pub is_executable: bool,
    /// Whether it belongs in a Secret: it was encrypted, has a private key, or is the file
    /// of one of the project's secrets.
    pub is_secret: bool,
    /// For an env file that SOPS has encrypted, the variables that it has stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variables: Option<BTreeMap<String, String>>,
}

impl File {
    /// A plain file.
    #[doc(hidden)]
    pub fn new(name: &str, content: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.to_owned(),
            content: content.into(),
            ..Self::default()
        }
    }
}

fn encode<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn decode<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let text = String::deserialize(deserializer)?;
    STANDARD.decode(text).map_err(serde::de::Error::custom)
}

impl Context<'_> {
    /// The file at `path`, or all the files under it but for `.git`, in the order of their
    /// names. What SOPS has encrypted is decrypted, and each secret file is concealed.
    pub fn read_files(&mut self, path: &FilePath) -> Result<Vec<File>> {
        let files = self.ask(&ReadFiles::new(path, true))?.map_err(Error::new)?;
        for file in files.iter().filter(|it| it.is_secret) {
            self.conceal(&String::from_utf8_lossy(&file.content));
        }
        Ok(files)
    }

    /// The content of one file, as [`Self::read_files`] gives it.
    pub fn read_file(&mut self, path: &FilePath) -> Result<Vec<u8>> {
        let file = self.read_files(path)?.pop().filter(|it| it.name.is_empty());
        let folder = || Error::new(format!("{} is a folder, and a file is needed", path.0));
        file.map(|it| it.content).ok_or_else(folder)
    }
}
