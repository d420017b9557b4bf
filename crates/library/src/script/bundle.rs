//! From a script to the files at `/scripts` and the container that runs them.

use indexmap::{IndexMap, IndexSet};
use lodestate_model::{Context, Error, Result, files::File};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::ScriptEnvironment;
use crate::{Container, Content, Kind, Slot, VolumeMount, data, files};

const FOLDER: &str = "/scripts";
const ENTRY: &str = "entrypoint.sh";
/// Stops a script at its first failing command. Not every `sh` can do that in a pipe.
const STRICT: &str = "set -e; if (set -o pipefail) 2>/dev/null; then set -o pipefail; fi\n";

/// The Linux distribution that a script runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Distribution {
    /// Alpine, with `apk`.
    #[default]
    Alpine,
    /// Ubuntu, with `apt-get`.
    Ubuntu,
}

impl Distribution {
    fn image(self) -> &'static str {
        match self {
            Self::Alpine => "docker.io/library/alpine:3.22",
            Self::Ubuntu => "docker.io/library/ubuntu:24.04",
        }
    }

    fn install(self) -> &'static str {
        match self {
            Self::Alpine => "step apk add --no-cache --",
            Self::Ubuntu => {
                "step apt-get update\n\
                 step env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends -- ca-certificates"
            }
        }
    }
}

/// A shell script, and what it needs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Script {
    /// The script. Like the others, it is POSIX sh that stops at its first failing
    /// command, unless it starts with `#!`. Its exit code is the container's.
    pub main: String,
    /// The distribution, which decides the default image and how packages are installed.
    #[serde(default)]
    pub distribution: Distribution,
    /// The image. Default: `alpine:3.22` or `ubuntu:24.04`.
    pub image: Option<String>,
    /// What it needs.
    #[serde(flatten, deserialize_with = "crate::flattened")]
    pub environment: ScriptEnvironment,
    /// Shared environments, merged in order before the script's own.
    #[serde(default)]
    pub environments: Vec<ScriptEnvironment>,
}

impl Script {
    /// A script that needs nothing.
    pub fn new(main: &str) -> Self {
        Self {
            main: main.to_owned(),
            ..Self::default()
        }
    }

    /// Declares the script's files beside `workload`, and makes `container` run them.
    /// They are in a ConfigMap, or in a Secret if one of them holds a secret.
    pub fn container(
        &self,
        cx: &mut Context<'_>,
        workload: &Slot<'_>,
        mut container: Container,
    ) -> Result<Container> {
        let mut needs = ScriptEnvironment::default();
        self.environments
            .iter()
            .chain([&self.environment])
            .for_each(|more| needs.merge(more.clone()));
        let mut content = self.bundle(&needs, STRICT)?;
        let mut written = self.bundle(&needs, "")?;
        let beside = from_disk(cx, &needs, &mut container)?;
        for file in &beside {
            let added = content.add_bytes(&file.name, &file.content);
            added.map_err(|error| error.at("files"))?;
            written.add_bytes(&file.name, &file.content)?;
        }
        let native = &mut container.native.values;
        let suffix = native
            .get("name")
            .and_then(|name| name.as_str())
            .map(|name| format!("-{name}"));
        let suffix = suffix.unwrap_or_default() + "-scripts";
        let is_secret = beside.iter().any(|it| it.is_secret)
            || content.text.values().any(|text| cx.is_secret(text));
        let kind = if is_secret {
            Kind::SECRET
        } else {
            Kind::CONFIG_MAP
        };
        let volume = data::derive(cx, &workload.sibling(kind, &suffix), &content, &written)?;
        files::list(cx, beside.into_iter().map(|it| it.name).collect());

        native.entry("image").or_insert_with(|| {
            self.image
                .as_deref()
                .unwrap_or(self.distribution.image())
                .into()
        });
        native.insert(
            "command".to_owned(),
            json!(["/bin/sh", format!("{FOLDER}/{ENTRY}")]),
        );
        container
            .volume_mounts
            .push(VolumeMount::new(volume, FOLDER).executable());
        container.volume_mounts.extend(needs.volume_mounts);
        container.volumes.extend(needs.volumes);
        container.environment.extend(needs.environment);
        if let Some(endpoints) = needs.allowed_endpoints {
            container
                .allowed_endpoints
                .get_or_insert_default()
                .extend(endpoints);
        }
        Ok(container)
    }

    /// The `prelude` comes first in each script that has no `#!`.
    fn bundle(&self, needs: &ScriptEnvironment, prelude: &'static str) -> Result<Content> {
        let mut bundle = Bundle {
            prelude,
            entry: include_str!("runner.sh").to_owned(),
            files: IndexMap::new(),
        };
        bundle.install(self.distribution, &needs.pre_install_packages);
        bundle
            .run_all("step", "pre-install", &needs.pre_install_scripts)
            .map_err(|e| e.at("preInstallScripts"))?;
        bundle.install(self.distribution, &needs.packages);
        bundle
            .run_all("step", "setup", &needs.setup_scripts)
            .map_err(|error| error.at("setupScripts"))?;
        bundle.run("step", "main.sh", &self.main)?;
        bundle
            .run_all("cleanup", "cleanup", &needs.cleanup_scripts)
            .map_err(|error| error.at("cleanupScripts"))?;
        bundle.add(ENTRY, format!("{}exit \"$status\"\n", bundle.entry))?;
        for (name, text) in &needs.files {
            bundle
                .add(name, text.clone())
                .map_err(|error| error.at("files"))?;
        }
        Ok(Content::text(bundle.files))
    }
}

/// The single files from disk that go beside the scripts. `container` mounts the others.
fn from_disk(
    cx: &mut Context<'_>,
    needs: &ScriptEnvironment,
    container: &mut Container,
) -> Result<Vec<File>> {
    let mut beside = Vec::new();
    for (name, source) in &needs.files_from {
        let at = |error: Error| error.at(name).at("files");
        let last = source.read(cx).map_err(at)?.pop();
        if name.starts_with('/') {
            container.files.insert(name.clone(), source.clone());
            continue;
        }
        check_name(name).map_err(at)?;
        match last.filter(|it| it.name.is_empty()) {
            Some(mut file) => {
                file.name.clone_from(name);
                beside.push(file);
            }
            None => drop(
                container
                    .files
                    .insert(format!("{FOLDER}/{name}"), source.clone()),
            ),
        }
    }
    files::check_size(beside.iter().map(|it| (it.name.as_str(), it)))
        .map_err(|error| error.at("files"))?;
    Ok(beside)
}

fn check_name(name: &str) -> Result<()> {
    match files::is_key(name) {
        true => Ok(()),
        false => Err(Error::new(format!(
            "`{name}` cannot name a file in {FOLDER}: use letters, digits, `-`, `_` and `.`"
        ))),
    }
}

struct Bundle {
    prelude: &'static str,
    entry: String,
    files: IndexMap<String, String>,
}

impl Bundle {
    fn install(&mut self, distribution: Distribution, packages: &[String]) {
        if !packages.is_empty() {
            let quoted: IndexSet<_> = packages
                .iter()
                .map(|name| format!(" '{}'", name.replace('\'', r"'\''")))
                .collect();
            self.entry += &format!(
                "{}{}\n",
                distribution.install(),
                quoted.into_iter().collect::<String>()
            );
        }
    }

    fn run_all(
        &mut self,
        verb: &str,
        stage: &str,
        scripts: &IndexMap<String, String>,
    ) -> Result<()> {
        scripts
            .iter()
            .try_for_each(|(name, text)| self.run(verb, &format!("{stage}-{name}"), text))
    }

    fn run(&mut self, verb: &str, name: &str, text: &str) -> Result<()> {
        self.add(
            name,
            if text.starts_with("#!") {
                text.to_owned()
            } else {
                format!("#!/bin/sh\n{}{text}", self.prelude)
            },
        )?;
        self.entry += &format!("{verb} {FOLDER}/{name}\n");
        Ok(())
    }

    fn add(&mut self, name: &str, text: String) -> Result<()> {
        check_name(name)?;
        match self.files.insert(name.to_owned(), text) {
            Some(_) => Err(Error::new(format!(
                "{FOLDER}/{name} is one of the generated files: choose another name"
            ))),
            None => Ok(()),
        }
    }
}
