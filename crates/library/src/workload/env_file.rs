//! A container's env files.

use std::collections::BTreeMap;

use lodestate_model::{Context, Error, FilePath, Result, env_file};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::pod::Pod;
use crate::{Content, FileSource, Kind, Volume, data, files};

/// An env file: its path, or `{from, secret: false}` for one that may be seen.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[non_exhaustive]
pub enum EnvFile {
    /// Its path. Its variables are kept in a Secret.
    Path(FilePath),
    /// The same with settings.
    Source(FileSource),
}

impl EnvFile {
    /// Its variables, and whether they belong in a Secret.
    fn read(&self, cx: &mut Context<'_>) -> Result<(BTreeMap<String, String>, bool)> {
        let source = match self {
            Self::Path(path) => &FileSource::new(path.clone()),
            Self::Source(source) => source,
        };
        let name = source.from.0.rsplit('/').next().unwrap_or_default();
        let file = source.read(cx)?.pop().filter(|it| it.name.is_empty());
        let file =
            file.ok_or_else(|| Error::new(format!("{name} is a folder, and no env file")))?;
        let variables = file
            .variables
            .map_or_else(|| env_file::parse(&file.content), Ok)
            .map_err(|error| Error::new(format!("{name}: {error}")))?;
        // What stands before the `=` of a key's last line is no name, and must not be quoted.
        if let Some(wrong) = variables.keys().find(|it| !files::is_key(it)) {
            let text = String::from_utf8_lossy(&file.content);
            let line = text
                .lines()
                .position(|it| it.contains(wrong))
                .unwrap_or_default()
                + 1;
            return Err(Error::new(format!(
                "{name}: line {line} has a name with more than letters, digits, `_`, `-` and `.`"
            )));
        }
        Ok((variables, file.is_secret || source.secret != Some(false)))
    }
}

impl Pod<'_> {
    /// The `envFrom` entry for the `files` of a container, unless they are empty. The kubelet
    /// expands nothing in what comes that way.
    pub(super) fn add_env_files<'f>(
        &mut self,
        cx: &mut Context<'_>,
        container: &str,
        files: impl Iterator<Item = (String, &'f EnvFile)>,
    ) -> Result<Option<Value>> {
        let mut content = Content::default();
        let mut kind = Kind::CONFIG_MAP;
        for (path, file) in files {
            let (variables, is_secret) = file.read(cx).map_err(|error| error.at(&path))?;
            content.text.extend(variables);
            if is_secret {
                kind = Kind::SECRET;
            }
        }
        if content.is_empty() {
            return Ok(None);
        }
        let role = match container == self.owner().resource().name() {
            true => "-env-file".to_owned(),
            false => format!("-env-file-{container}"),
        };
        Ok(
            match data::derive(cx, &self.companion(kind, &role), &content, &content)? {
                Volume::Secret(secret) => Some(json!({"secretRef": {"name": self.uses(&secret)?}})),
                Volume::ConfigMap(map) => Some(json!({"configMapRef": {"name": self.uses(&map)?}})),
                _ => None,
            },
        )
    }
}
