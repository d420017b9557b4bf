//! Loads projects from memory, against the units of [`units`].

mod composites;
mod errors;
mod graph;
mod limits;
mod typing;
mod units;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

use super::*;

struct Memory(BTreeMap<PathBuf, String>);

impl Files for Memory {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        self.0
            .get(file)
            .map(|text| text.clone().into())
            .ok_or(io::ErrorKind::NotFound.into())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let inside: Vec<_> = self
            .0
            .keys()
            .filter(|file| file.parent() == Some(dir))
            .cloned()
            .collect();
        if inside.is_empty() {
            Err(io::ErrorKind::NotFound.into())
        } else {
            Ok(inside)
        }
    }
}

/// Loads the first of `files`, which are in `/shop`.
fn load_with(files: &[(&str, &str)], environment: Option<&str>, vars: &[(&str, &str)]) -> Loaded {
    let path = |name: &str| Path::new("/shop").join(name);
    let memory = Memory(
        files
            .iter()
            .map(|(name, text)| (path(name), (*text).to_owned()))
            .collect(),
    );
    let options = LoadOptions {
        environment: environment.map(str::to_owned),
        vars: vars
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned()))
            .collect(),
        current_dir: "/shop".into(),
        ..LoadOptions::default()
    };
    load(
        &path(files[0].0),
        &options,
        Arc::new(units::registry()),
        &memory,
    )
}

fn load_one(text: &str) -> Loaded {
    load_with(&[("lodestate.yaml", text)], None, &[])
}

/// A project with a default cluster, and these further lines under `instances`.
fn with_cluster(instances: &str) -> String {
    format!(
        "name: shop\ndefaults: {{k8sCluster: cluster}}\ninstances:\n  cluster: {{type: k8s.existing-cluster.v1}}{instances}"
    )
}

#[track_caller]
fn sound(loaded: Loaded) -> Project {
    loaded
        .into_result()
        .unwrap_or_else(|problems| panic!("{problems}"))
}

fn messages(loaded: &Loaded) -> Vec<&str> {
    loaded
        .diagnostics
        .0
        .iter()
        .map(|problem| problem.message.as_str())
        .collect()
}

fn names(project: &Project) -> Vec<&str> {
    project
        .instances
        .iter()
        .map(|instance| instance.name.as_str())
        .collect()
}

fn index(project: &Project, name: &str) -> usize {
    names(project)
        .iter()
        .position(|known| *known == name)
        .unwrap()
}

/// A run in which each instance has the outputs that [`units::outputs`] gives it.
struct Run(Vec<Value>);

impl Run {
    fn of(project: &Project) -> Self {
        Self(project.instances.iter().map(units::outputs).collect())
    }
}

impl Scope for Run {
    fn secret(&self, name: &str) -> Option<&str> {
        Some(if name == "port" { "5432" } else { "hunter2" })
    }

    fn outputs(&self, instance: usize) -> Option<&Value> {
        self.0.get(instance)
    }
}

fn try_call(project: &Project, name: &str) -> Result<Call, Diagnostics> {
    project.call(index(project, name), &Run::of(project))
}

#[track_caller]
fn call(project: &Project, name: &str) -> Call {
    try_call(project, name).unwrap_or_else(|problems| panic!("{problems}"))
}

#[test]
fn a_project_can_be_shared_between_threads() {
    let project = Arc::new(sound(load_one(&with_cluster(""))));
    assert_eq!(
        std::thread::spawn(move || call(&project, "cluster").args)
            .join()
            .unwrap(),
        json!({})
    );
}
