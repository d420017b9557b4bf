//! The `secrets` of a project's files, read as written and edited in place.

use std::path::PathBuf;

use lodestate_engine::{Disk, encryption};
use lodestate_model::{json::entries, project::Files, yaml};
use serde_json::{Value, json};
use yaml_edit::{YamlFile, path::YamlPath};

use crate::{
    app::App,
    failure::{Failure, Result},
    files,
};

/// The main file first, then those that it includes.
pub(super) struct Declarations(Vec<File>);

struct File {
    path: PathBuf,
    text: String,
    value: Value,
    changed: bool,
}

pub(super) struct Declared {
    pub(super) name: String,
    pub(super) environment: Option<String>,
    /// Where its value comes from, in words.
    pub(super) source: String,
    pub(super) generated: bool,
    encrypted: Option<String>,
    file: usize,
}

impl Declared {
    pub(super) fn ciphertext(&self) -> Result<&str> {
        let Self { name, source, .. } = self;
        self.encrypted.as_deref().ok_or_else(|| {
            Failure::new(format!(
                "`{name}` is not an encrypted secret ({source}); edit it in the project file"
            ))
        })
    }

    pub(super) fn decrypt(&self) -> Result<String> {
        Ok(encryption::decrypt(self.ciphertext()?)
            .map_err(|error| error.about(format!("secret `{}`", self.name)))?)
    }
}

impl Declarations {
    /// The project may have errors: a reference to a secret that is not set yet is one.
    pub(super) fn read(app: &App) -> Result<Self> {
        let loaded = app.load()?;
        let environments = &loaded.outline.environments;
        let unknown = app.flags.environment.as_ref().is_some_and(|name| !environments.contains(name));
        let mut files = Vec::new();
        for path in &loaded.outline.files {
            let bytes = Disk.read(path).map_err(Failure::on("read", path))?;
            let (Ok(text), Some(value)) = (yaml::decode(&bytes), meaning(&bytes)) else {
                return Err(loaded.diagnostics.into());
            };
            if value.get("type").is_none() {
                files.push(File { path: files::shown(path), text, value, changed: false });
            }
        }
        if files.is_empty() || unknown { Err(loaded.diagnostics.into()) } else { Ok(Self(files)) }
    }

    pub(super) fn all(&self) -> Vec<Declared> {
        let mut all = Vec::new();
        for (index, file) in self.0.iter().enumerate() {
            let environments = entries(&file.value["environments"]).map(|(name, scope)| (Some(name), scope));
            for (environment, scope) in [(None, &file.value)].into_iter().chain(environments) {
                all.extend(entries(&scope["secrets"]).map(|(name, source)| Declared {
                    name: name.clone(),
                    environment: environment.cloned(),
                    source: describe(source),
                    generated: source["generate"].is_string(),
                    encrypted: source["encrypted"].as_str().map(str::to_owned),
                    file: index,
                }));
            }
        }
        all
    }

    pub(super) fn find(&self, environment: Option<&str>, name: &str) -> Option<Declared> {
        self.all()
            .into_iter()
            .find(|secret| secret.name == name && secret.environment.as_deref() == environment)
    }

    /// Puts the ciphertext where the secret is, or else as near to its like as can be. Returns that file.
    pub(super) fn set(&mut self, environment: Option<&str>, name: &str, ciphertext: &str) -> Result<PathBuf> {
        let path = [&path(environment, name)[..], &["encrypted"]].concat();
        let depth = |file: &File| {
            let mut value = Some(&file.value);
            let steps = path.iter().take_while(|key| {
                value = value.and_then(|value| value.get(key));
                value.is_some()
            });
            steps.count()
        };
        let nearest = self.0.iter_mut().rev().max_by_key(|file| depth(file));
        nearest.ok_or_else(|| Failure::new("the project has no file"))?.edit(&path, Some(ciphertext))
    }

    pub(super) fn remove(&mut self, secret: &Declared) -> Result<PathBuf> {
        self.0[secret.file].edit(&path(secret.environment.as_deref(), &secret.name), None)
    }

    pub(super) fn save(&self) -> Result<()> {
        self.0.iter().filter(|file| file.changed).try_for_each(|file| files::write(&file.path, &file.text))
    }
}

impl File {
    /// Sets or removes one value. The result is read back, and refused unless only that has changed.
    fn edit(&mut self, path: &[&str], new: Option<&str>) -> Result<PathBuf> {
        let mut wanted = self.value.clone();
        put(&mut wanted, path, new);
        let dotted = path.join(".");
        let edited = self.text.parse::<YamlFile>().ok().and_then(|file| {
            let document = file.ensure_document();
            match new {
                Some(text) => document.try_set_path(&dotted, text).ok()?,
                None => document.try_remove_path(&dotted).map(drop).ok()?,
            }
            Some(file.to_string())
        });
        let Some(text) = edited.filter(|text| meaning(text.as_bytes()).as_ref() == Some(&wanted)) else {
            return Err(Failure::new(format!(
                "cannot change `{dotted}` alone in {}, as when a YAML anchor shares it; write it out there first",
                self.path.display()
            )));
        };
        let crlf = self.text.contains("\r\n");
        self.text = if crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text };
        (self.value, self.changed) = (wanted, true);
        Ok(self.path.clone())
    }
}

fn put(value: &mut Value, path: &[&str], new: Option<&str>) {
    if !value.is_object() {
        *value = json!({});
    }
    match (path, new, value.as_object_mut()) {
        ([key], None, Some(fields)) => drop(fields.shift_remove(*key)),
        ([key, rest @ ..], ..) => put(&mut value[key], rest, new),
        ([], ..) => *value = new.into(),
    }
}

fn path<'a>(environment: Option<&'a str>, name: &'a str) -> Vec<&'a str> {
    environment.into_iter().flat_map(|it| ["environments", it]).chain(["secrets", name]).collect()
}

fn meaning(bytes: &[u8]) -> Option<Value> {
    Some(yaml::documents("", bytes).ok()?.into_iter().next().unwrap_or_default())
}

fn describe(source: &Value) -> String {
    let known = [("generate", "generated"), ("env", "from the variable"), ("file", "from the file")];
    let described = known.iter().find_map(|(key, words)| Some(format!("{words} {}", source[key].as_str()?)));
    described
        .unwrap_or_else(|| if source["encrypted"].is_string() { "encrypted" } else { "invalid" }.to_owned())
}
