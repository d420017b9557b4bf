//! A decrypted file, and which of its values were encrypted.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    credentials, env_file,
    json::{entries, items, text},
    project::Diagnostics,
    yaml,
};
use serde_json::{Map, Value};

use super::encrypted::{Encrypted, Format};
use crate::{ciphertext::SOPS_VALUE, error::Result};

/// A shorter value, such as `1` or `no`, stands in nearly any text.
const SHORTEST_VALUE: usize = 4;

pub(crate) struct Decrypted {
    /// What `sops decrypt` prints.
    pub(crate) content: Vec<u8>,
    /// Its documents. An env file is a map, and a binary one is text.
    pub(crate) documents: Vec<Value>,
    /// The encrypted values that are the data of a Secret, where they are never shown.
    pub(crate) in_secrets: Vec<String>,
    /// All the others.
    pub(crate) in_the_open: Vec<String>,
}

impl Decrypted {
    pub(super) fn new(origin: &str, encrypted: &Encrypted, content: Vec<u8>) -> Result<Self> {
        let before = documents(origin, encrypted.format, encrypted.text.as_bytes())?;
        let after = documents(origin, encrypted.format, &content)?;
        let mut decrypted = Self {
            content,
            documents: Vec::new(),
            in_secrets: Vec::new(),
            in_the_open: Vec::new(),
        };
        for (before, after) in before.iter().zip(&after) {
            decrypted.gather(before, after, false);
        }
        // A user's name is often that of the app. To mask what the file itself shows would
        // garble every name, and so tell the value.
        let is_shown = |value: &str| before.iter().any(|it| names(it).any(|it| it == value));
        decrypted.in_secrets.retain(|it| !is_shown(it));
        decrypted.documents = after;
        Ok(decrypted)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &String> {
        self.in_secrets.iter().chain(&self.in_the_open)
    }

    /// Notes the values of `after` that are ciphertext in `before`.
    fn gather(&mut self, before: &Value, after: &Value, is_in_secret: bool) {
        if before.as_str().is_some_and(|it| it.contains(SOPS_VALUE)) {
            return self.note(after, is_in_secret);
        }
        for (before, after) in items(before).iter().zip(items(after)) {
            self.gather(before, after, is_in_secret);
        }
        let is_manifest = after["kind"].is_string() && after["apiVersion"].is_string();
        for (name, field) in entries(after) {
            match name.as_str() {
                // What says which object it is has to be shown, and is stored in the open.
                "apiVersion" | "kind" if is_manifest => {}
                "metadata" if is_manifest => {
                    for map in ["labels", "annotations"] {
                        self.gather(&before[name][map], &field[map], false);
                    }
                }
                "data" | "stringData" | "type" if after["kind"] == "Secret" => {
                    self.gather(&before[name], field, true);
                    let encoded = entries(field).filter(|_| name == "data");
                    let plain = encoded.filter_map(|(_, it)| STANDARD.decode(it.as_str()?).ok());
                    for text in plain.filter_map(|it| String::from_utf8(it).ok()) {
                        self.note(&text.into(), true);
                    }
                }
                _ => self.gather(&before[name], field, is_in_secret),
            }
        }
    }

    fn note(&mut self, value: &Value, is_in_secret: bool) {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return,
        };
        let inner = credentials::within(&text)
            .into_iter()
            .map(|span| &text[span]);
        let is_distinct = |it: &&str| {
            it.trim().len() >= SHORTEST_VALUE && !matches!(it.trim(), "true" | "false" | "null")
        };
        let list = match is_in_secret {
            true => &mut self.in_secrets,
            false => &mut self.in_the_open,
        };
        list.extend(inner.chain([&*text]).filter(is_distinct).map(str::to_owned));
    }
}

/// The name and namespace of `manifest`, and the words of each.
fn names(manifest: &Value) -> impl Iterator<Item = &str> {
    let whole = ["name", "namespace"].map(|it| text(&manifest["metadata"][it]));
    whole.into_iter().flat_map(|it| it.split('-').chain([it]))
}

fn documents(origin: &str, format: Format, content: &[u8]) -> Result<Vec<Value>> {
    let text = String::from_utf8_lossy(content);
    Ok(match format {
        Format::Yaml | Format::Json => {
            yaml::documents(origin, content).map_err(|problem| Diagnostics(vec![problem]))?
        }
        Format::Binary => vec![text.into()],
        Format::Dotenv | Format::Ini => vec![assignments(&text, format).into()],
    })
}

/// The `name=value` lines that sops writes, each under its `[section]` if it has one.
fn assignments(text: &str, format: Format) -> Map<String, Value> {
    let mut all = Map::new();
    let mut section = None;
    for line in text.lines().filter(|it| !it.starts_with(['#', ';'])) {
        if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            section = Some(name.to_owned());
        } else if let Some((name, value)) = line.split_once('=') {
            let parsed = env_file::parse(line.as_bytes()).ok();
            let parsed = parsed.and_then(|mut it| it.pop_first());
            let (name, value) = parsed
                .filter(|_| format == Format::Dotenv)
                .unwrap_or_else(|| (name.trim().to_owned(), value.trim().to_owned()));
            match &section {
                Some(section) => all.entry(section).or_insert(Value::Null)[name] = value.into(),
                None => drop(all.insert(name, value.into())),
            }
        }
    }
    all
}
