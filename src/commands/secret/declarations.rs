//! The `secrets` of a project's files, read as written and edited in place.

use std::path::PathBuf;

use lodestate_engine::{Code, Disk, encryption};
use lodestate_model::{
    json::entries,
    project::{Files, environments},
    yaml::{self, Document, EditError, Step},
};
use serde_json::Value;

use crate::{
    app::App,
    failure::{Failure, Result},
    files,
};

/// The main file first, then those that it includes.
pub(super) struct Declarations {
    files: Vec<File>,
    /// The entry of `environments` that -e leads to. It may name a pattern itself.
    pub(super) chosen: Option<String>,
}

struct File {
    path: PathBuf,
    document: Document,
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
            Failure::of(
                Code::Usage,
                format!(
                    "`{name}` is not an encrypted secret ({source}); edit it in the project file"
                ),
            )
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
        let entries = loaded.outline.environments.iter().map(String::as_str);
        let entry_for = |name: &str| {
            let own = entries.clone().find(|entry| *entry == name);
            own.or(environments::entry_for(name, entries.clone()).ok())
        };
        let chosen = match app.flags.environment.as_deref().map(entry_for) {
            Some(None) => return Err(loaded.diagnostics.into()),
            chosen => chosen.flatten().map(str::to_owned),
        };
        let mut files = Vec::new();
        for path in &loaded.outline.files {
            let bytes = Disk.read(path).map_err(Failure::on("read", path))?;
            // The loader has read the same bytes, and its diagnostics show the source lines.
            let Ok(Ok(documents)) = yaml::decode(&bytes).map(Document::parse_all) else {
                return Err(loaded.diagnostics.into());
            };
            if let Some(document) = documents
                .into_iter()
                .find(|document| !is_composite(document))
            {
                files.push(File {
                    path: files::shown(path),
                    document,
                    changed: false,
                });
            }
        }
        if files.is_empty() {
            Err(loaded.diagnostics.into())
        } else {
            Ok(Self { files, chosen })
        }
    }

    pub(super) fn all(&self) -> Vec<Declared> {
        let mut all = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            let root = file.document.value();
            let environments =
                entries(&root["environments"]).map(|(name, scope)| (Some(name), scope));
            for (environment, scope) in [(None, &root)].into_iter().chain(environments) {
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

    /// Puts the ciphertext into the file that has the longest part of its path, and
    /// returns that file.
    ///
    /// That is the file with the secret itself, or else one with a `secrets` map.
    pub(super) fn set(
        &mut self,
        environment: Option<&str>,
        name: &str,
        ciphertext: &str,
    ) -> Result<PathBuf> {
        let mut path = path(environment, name);
        path.push("encrypted".into());
        // Of equal files `max_by_key` takes the last, which in reverse is the main file.
        let file = self
            .files
            .iter_mut()
            .rev()
            .max_by_key(|file| file.steps_present(&path));
        let file = file.ok_or_else(|| Failure::of(Code::File, "the project has no file"))?;
        file.edit(|document| document.set(&path, ciphertext.into()))
    }

    /// Removes a secret, and returns the file that it was in.
    pub(super) fn remove(&mut self, secret: &Declared) -> Result<PathBuf> {
        let path = path(secret.environment.as_deref(), &secret.name);
        self.files[secret.file].edit(|document| document.remove(&path))
    }

    pub(super) fn save(&self) -> Result<()> {
        let mut changed = self.files.iter().filter(|file| file.changed);
        changed.try_for_each(|file| files::write(&file.path, file.document.text()))
    }
}

impl File {
    fn edit(
        &mut self,
        edit: impl FnOnce(&Document) -> Result<Document, EditError>,
    ) -> Result<PathBuf> {
        self.document = edit(&self.document).map_err(|error| {
            let hint = match error {
                EditError::Shared(_) => "write it out there first",
                _ => "`lodestate validate` shows what is wrong there",
            };
            Failure::of(
                Code::File,
                format!("cannot edit {}: {error}; {hint}", self.path.display()),
            )
        })?;
        self.changed = true;
        Ok(self.path.clone())
    }

    /// How many steps from the start of `path` lead to something in this file.
    fn steps_present(&self, path: &[Step]) -> usize {
        let root = self.document.value();
        let values = path.iter().scan(&root, |value, step| {
            *value = value.get(step.key()?)?;
            Some(())
        });
        values.count()
    }
}

fn is_composite(document: &Document) -> bool {
    !document.get(&["type".into()]).is_null()
}

fn path(environment: Option<&str>, name: &str) -> Vec<Step> {
    let scope = environment
        .into_iter()
        .flat_map(|environment| ["environments", environment]);
    scope.chain(["secrets", name]).map(Step::from).collect()
}

fn describe(source: &Value) -> String {
    for (key, words) in [
        ("generate", "generated"),
        ("env", "from the variable"),
        ("file", "from the file"),
        ("sops", "from the SOPS file"),
    ] {
        if let Some(argument) = source[key].as_str() {
            return format!("{words} {argument}");
        }
    }
    if source["encrypted"].is_string() {
        "encrypted"
    } else {
        "invalid"
    }
    .to_owned()
}
