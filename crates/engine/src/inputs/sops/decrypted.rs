//! A decrypted file, and which of its values were encrypted.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    credentials, env_file,
    json::{entries, items, text},
    project::Diagnostics,
    yaml,
};
use serde::Deserialize;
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
    /// The same, if it is an env file.
    pub(crate) variables: Option<BTreeMap<String, String>>,
    /// The encrypted values that are the data of a Secret, where they are never shown.
    pub(crate) in_secrets: Vec<String>,
    /// All the others.
    pub(crate) in_the_open: Vec<String>,
}

impl Decrypted {
    pub(super) fn new(origin: &str, encrypted: &Encrypted, content: Vec<u8>) -> Result<Self> {
        let before = documents(origin, encrypted.format, encrypted.text.as_bytes())?;
        let after = documents(origin, encrypted.format, &content)?;
        let env = after.first().filter(|_| encrypted.format == Format::Dotenv);
        let mut decrypted = Self {
            content,
            variables: env.map(BTreeMap::deserialize).transpose()?,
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
    const LONG_QUOTE: &str = "\"\"\"";
    let mut all = Map::new();
    let mut section = None;
    let mut lines = text.lines();
    while let Some(line) = lines.find(|it| !it.starts_with(['#', ';'])) {
        if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            section = Some(name.to_owned());
        } else if let Some((name, written)) = line.split_once('=') {
            let value = match (format, written.trim().strip_prefix(LONG_QUOTE)) {
                (Format::Dotenv, _) => dotenv_value(written),
                (_, Some(start)) => {
                    let mut value = start.to_owned();
                    while !value.ends_with(LONG_QUOTE)
                        && let Some(next) = lines.next()
                    {
                        value = format!("{value}\n{next}");
                    }
                    value.strip_suffix(LONG_QUOTE).unwrap_or(&value).to_owned()
                }
                _ => between(written.trim(), '`')
                    .unwrap_or(written.trim())
                    .to_owned(),
            };
            let name = name.trim().trim_start_matches("export ").to_owned();
            match &section {
                Some(section) => all.entry(section).or_insert(Value::Null)[name] = value.into(),
                None => drop(all.insert(name, value.into())),
            }
        }
    }
    all
}

/// To sops a value is the rest of its line, with `\n` for a line break. Quotes around all of it
/// come from a file that was written for a shell or Compose.
fn dotenv_value(written: &str) -> String {
    let is_quoted = ['"', '\'']
        .iter()
        .any(|it| between(written.trim(), *it).is_some());
    let unquoted = env_file::parse(format!("A={written}").as_bytes()).ok();
    let unquoted = unquoted
        .filter(|_| is_quoted)
        .and_then(|mut it| it.remove("A"));
    unquoted.unwrap_or_else(|| written.replace("\\n", "\n"))
}

fn between(text: &str, quote: char) -> Option<&str> {
    text.strip_prefix(quote)?.strip_suffix(quote)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_those_that_sops_has_stored() {
        let env = "# A=0\nPEM=one\\ntwo\nWORD=abc #def\nexport QUOTED=\"a b\"\n";
        assert_eq!(
            json!(assignments(env, Format::Dotenv)),
            json!({"PEM": "one\ntwo", "WORD": "abc #def", "QUOTED": "a b"})
        );
        let ini = "[db]\na = `x#y`\nb = \"\"\"one\n#two=2\"\"\"\nc = plain\n";
        assert_eq!(
            json!(assignments(ini, Format::Ini)),
            json!({"db": {"a": "x#y", "b": "one\n#two=2", "c": "plain"}})
        );
    }
}
