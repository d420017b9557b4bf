//! A chart's files, held in memory so that what was verified is what gets rendered.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Component, Path},
};

use flate2::read::GzDecoder;
use glob::{MatchOptions, Pattern};
use lodestate_model::{
    json::{entries, items},
    project::Files,
    yaml,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    inputs::InputFiles,
};

/// Helm's own limit on an unpacked chart.
const LARGEST: u64 = 100 << 20;
/// Ends a loop of symbolic links.
const DEEPEST: usize = 32;

/// The content of a chart.
pub(super) struct ChartFiles {
    /// The SHA-256 digest of its archive, or of its folder's files.
    pub digest: String,
    content: BTreeMap<String, Vec<u8>>,
}

impl ChartFiles {
    /// Reads a folder or an archive, which must have the digest `pin` if there is one.
    pub(super) fn read(path: &Path, pin: Option<&str>, files: &InputFiles) -> Result<Self> {
        let chart = Self::read_either(path, pin, files)?;
        if files.seals.around(path).is_some() {
            let unpacked = chart.rewritten(str::to_owned);
            let mut schemas = unpacked
                .iter()
                .filter(|(name, _)| name.ends_with("values.schema.json"));
            // Helm follows such references, to files and to URLs.
            let leads_out =
                |content| serde_json::from_slice(content).map_or(true, |it| refers_out(&it));
            if let Some((name, _)) = schemas.find(|(_, content)| leads_out(content)) {
                let cause = format!(
                    "{name} is not JSON, or has a reference that leads out of its shared composite's folder"
                );
                return Err(unreadable(path, &io::Error::other(cause)));
            }
        }
        Ok(chart)
    }

    fn read_either(path: &Path, pin: Option<&str>, files: &InputFiles) -> Result<Self> {
        if !files.is_folder(path) {
            return Self::read_archive(path, pin, files);
        }
        let failed = |error| unreadable(path, &error);
        if pin.is_some() {
            return Err(Error::new(format!(
                "{} is a folder; `sha256` is for archives",
                path.display()
            )));
        }
        if !files.is_file(&path.join("Chart.yaml")) {
            return Err(failed(io::Error::other("it has no Chart.yaml")));
        }
        let ignore_file = files.read(&path.join(".helmignore")).unwrap_or_default();
        let rules = Rule::parse(&String::from_utf8_lossy(&ignore_file));
        let mut collected = Collected::default();
        collected.walk(files, path, "", &rules).map_err(failed)?;
        let mut hasher = Sha256::new();
        for (name, bytes) in &collected.content {
            hasher.update(format!("{name}\0{}\0", bytes.len()));
            hasher.update(bytes);
        }
        Ok(Self {
            digest: hex::encode(hasher.finalize()),
            content: collected.content,
        })
    }

    pub(super) fn read_archive(path: &Path, pin: Option<&str>, files: &dyn Files) -> Result<Self> {
        let archive = files.read(path).map_err(|error| unreadable(path, &error))?;
        Self::unpack(&archive, pin, &path.display().to_string())
    }

    /// Unpacks an archive that came from `origin`, after checking it against `pin`.
    pub(super) fn unpack(archive: &[u8], pin: Option<&str>, origin: &str) -> Result<Self> {
        let digest = hex::encode(Sha256::digest(archive));
        if let Some(pin) = pin.filter(|pin| *pin != digest) {
            return Err(Error::of(Code::PinMismatch, format!(
                "{origin} has SHA-256 digest {digest}, but {pin} is pinned, so it was not used; find out why \
                 it changed, then correct `sha256` if the pin is the project's"
            )).hint(Hint::Repin));
        }
        let mut collected = Collected::default();
        let unpacked = collected.extract(archive);
        unpacked
            .map_err(|error| Error::new(format!("{origin} is not a chart's archive: {error}")))?;
        Ok(Self {
            digest,
            content: collected.content,
        })
    }

    /// The chart's name, for messages.
    pub(super) fn name(&self) -> String {
        self.field("name").unwrap_or_else(|| "chart".to_owned())
    }

    /// A field of its `Chart.yaml`.
    pub(super) fn field(&self, name: &str) -> Option<String> {
        let documents = yaml::documents("Chart.yaml", self.get("Chart.yaml")?).ok()?;
        Some(documents.first()?[name].as_str()?.to_owned())
    }

    /// Each file's path inside the chart, and its content.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.content
            .iter()
            .map(|(name, bytes)| (name.as_str(), bytes.as_slice()))
    }

    /// The content of one file.
    pub(super) fn get(&self, name: &str) -> Option<&[u8]> {
        self.content.get(name).map(Vec::as_slice)
    }

    /// The same chart with each of its templates passed through `rewrite`, and its packed
    /// subcharts unpacked for that.
    pub(super) fn rewritten(&self, rewrite: fn(&str) -> String) -> Self {
        let mut content = BTreeMap::new();
        for (name, bytes) in self.iter() {
            let folder = name
                .strip_suffix(".tgz")
                .filter(|it| it.contains("charts/"));
            match (folder, str::from_utf8(bytes)) {
                (Some(folder), _) if let Ok(inner) = Self::unpack(bytes, None, name) => {
                    let files = inner.rewritten(rewrite).content.into_iter();
                    content.extend(files.map(|(name, bytes)| (format!("{folder}/{name}"), bytes)));
                }
                (_, Ok(text)) if name.contains("templates/") => {
                    content.insert(name.to_owned(), rewrite(text).into_bytes());
                }
                _ => drop(content.insert(name.to_owned(), bytes.to_vec())),
            }
        }
        Self {
            digest: self.digest.clone(),
            content,
        }
    }

    /// What a failed build or copy may have left empty: a template, or the whole chart.
    pub(super) fn empty_parts(&self) -> Vec<String> {
        let has_objects = |name: &str| {
            name.starts_with("templates/")
                || name.starts_with("charts/")
                || name.starts_with("crds/")
        };
        let mut parts = self.iter().filter(|(name, _)| has_objects(name)).peekable();
        if parts.peek().is_none() {
            return vec![format!("{}/templates", self.name())];
        }
        parts
            .filter(|(name, bytes)| name.ends_with(".yaml") && bytes.trim_ascii().is_empty())
            .map(|(name, _)| format!("{}/{name}", self.name()))
            .collect()
    }

    /// Everything that a template can run, packed subcharts included, as one text to search.
    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        for (name, bytes) in self.iter().filter(|(name, _)| !name.starts_with("crds/")) {
            if !name.ends_with(".tgz") {
                text.push_str(&String::from_utf8_lossy(bytes));
            } else {
                let mut inner = Vec::new();
                // What cannot be unpacked here is reported by helm.
                let _ = GzDecoder::new(bytes).take(LARGEST).read_to_end(&mut inner);
                text.push_str(&String::from_utf8_lossy(&inner));
            }
        }
        text
    }
}

/// Whether a JSON Schema names any document but itself and the standard's own.
fn refers_out(schema: &Value) -> bool {
    let is_elsewhere = |keyword: &str, target: &str| match keyword {
        "$ref" | "$dynamicRef" | "$recursiveRef" => !target.starts_with('#'),
        "$schema" => !["http://json-schema.org/", "https://json-schema.org/"]
            .iter()
            .any(|it| target.starts_with(it)),
        _ => false,
    };
    let mut fields = entries(schema);
    items(schema).iter().any(refers_out)
        || fields.any(|(key, value)| {
            value
                .as_str()
                .map_or_else(|| refers_out(value), |it| is_elsewhere(key, it))
        })
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::of(
        Code::File,
        format!("cannot read the chart {}: {error}", path.display()),
    )
}

#[derive(Default)]
struct Collected {
    content: BTreeMap<String, Vec<u8>>,
    size: u64,
}

impl Collected {
    fn add(&mut self, name: String, file: impl Read) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.size += file.take(LARGEST + 1 - self.size).read_to_end(&mut bytes)? as u64;
        if self.size > LARGEST {
            return Err(io::Error::other(format!(
                "it holds more than {} MiB",
                LARGEST >> 20
            )));
        }
        self.content.insert(name, bytes);
        Ok(())
    }

    fn extract(&mut self, archive: &[u8]) -> io::Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let entry = entry?;
            let path = entry.path()?.to_string_lossy().replace('\\', "/");
            let inside = path
                .trim_start_matches("./")
                .split_once('/')
                .map(|(_, name)| name);
            // Packaging has applied `.helmignore` already, and Helm does not apply it again.
            let wanted =
                |name: &&str| entry.header().entry_type().is_file() && *name != ".helmignore";
            let Some(name) = inside.filter(wanted) else {
                continue;
            };
            if !Path::new(name)
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
            {
                return Err(io::Error::other(format!("`{path}` lies outside the chart")));
            }
            self.add(name.to_owned(), entry)?;
        }
        if self.content.contains_key("Chart.yaml") {
            Ok(())
        } else {
            Err(io::Error::other("it has no Chart.yaml"))
        }
    }

    fn walk(
        &mut self,
        files: &InputFiles,
        folder: &Path,
        prefix: &str,
        rules: &[Rule],
    ) -> io::Result<()> {
        if prefix.matches('/').count() > DEEPEST {
            return Err(io::Error::other(format!("`{prefix}` is nested too deeply")));
        }
        for path in files.list(folder)? {
            let base = path.file_name().unwrap_or_default().to_string_lossy();
            let name = format!("{prefix}{base}");
            let is_folder = files.is_folder(&path);
            if base == ".git"
                || rules
                    .iter()
                    .any(|rule| rule.matches(&name, &base, is_folder))
            {
                continue;
            }
            if is_folder {
                self.walk(files, &path, &format!("{name}/"), rules)?;
            } else if files.is_file(&path) {
                self.add(name, &files.read(&path)?[..])?;
            }
        }
        Ok(())
    }
}

/// A line of `.helmignore`. Helm applies these too; here they keep ignored files out of the digest.
struct Rule {
    pattern: Pattern,
    whole_path: bool,
    folders_only: bool,
}

impl Rule {
    fn parse(text: &str) -> Vec<Self> {
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with(['#', '!']));
        let rule = |line: &str| {
            let bare = line.trim_end_matches('/');
            let pattern = Pattern::new(bare.trim_start_matches('/')).ok()?;
            Some(Self {
                pattern,
                whole_path: bare.contains('/'),
                folders_only: line.ends_with('/'),
            })
        };
        lines.filter_map(rule).collect()
    }

    fn matches(&self, path: &str, base: &str, is_folder: bool) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        (is_folder || !self.folders_only)
            && self
                .pattern
                .matches_with(if self.whole_path { path } else { base }, options)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn archive(names: &[&str]) -> Vec<u8> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for name in names {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(1);
            header.set_cksum();
            builder.append(&header, &b"x"[..]).unwrap();
        }
        builder.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn an_archive_holds_one_chart_and_nothing_outside_it() {
        let unpack = |names: &[&str]| {
            ChartFiles::unpack(&archive(names), None, "it").map_err(|error| error.to_string())
        };
        assert!(
            unpack(&["web/Chart.yaml", "web/templates/a.yaml"])
                .unwrap()
                .get("templates/a.yaml")
                .is_some()
        );
        assert!(
            unpack(&["web/Chart.yaml", "web/../a"])
                .err()
                .unwrap()
                .contains("outside the chart")
        );
        assert!(
            unpack(&["web/values.yaml"])
                .err()
                .unwrap()
                .contains("no Chart.yaml")
        );
        assert!(ChartFiles::unpack(b"<html>", None, "it").is_err());
    }

    #[test]
    fn a_folders_digest_follows_only_the_files_that_helm_reads() {
        let folder = tempfile::tempdir().unwrap();
        let digest_with = |name: &str, text: &str| {
            fs::write(folder.path().join(name), text).unwrap();
            ChartFiles::read(folder.path(), None, &InputFiles::of(folder.path()))
                .unwrap()
                .digest
        };
        digest_with("Chart.yaml", "name: web");
        let before = digest_with(".helmignore", "# scratch\n*.bak\n");
        assert_eq!(digest_with("values.bak", "a: 1"), before);
        assert_ne!(digest_with("values.yaml", "a: 1"), before);
    }
}
