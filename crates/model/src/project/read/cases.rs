//! A composite's `tests`, and the small project that each of them stands for.

use std::path::{Path, PathBuf};

use serde_json::{Map, json};

use super::{Body, Composite, Document, Section, check_label};
use crate::{
    offers,
    project::{Diagnostic, problems::Problems, state::CLUSTER},
    yaml::{self, Dialect, Entry, Node, Source},
};

/// The name of a test's project, and its namespace.
const PROJECT: &str = "test";
/// The instances that every test has.
const GIVEN: [&str; 2] = ["cluster", "mock"];

/// One entry of a composite's `tests`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Test {
    /// The composite's type id.
    pub composite: String,
    /// Its own name, which is that of the composite's instance in it.
    pub name: String,
    /// The absolute path of the composite's file.
    pub file: PathBuf,
    /// The absolute path of the file with what it should render.
    pub snapshot: PathBuf,
}

/// The entries under `tests` in the definition `root`.
pub(super) fn read(root: &Node, problems: &mut Problems) -> Vec<Entry> {
    let tests = problems.entries(root.get("tests"), "`tests`");
    for Entry { key, span, value } in tests {
        check_label(&key.text, "a test", span, problems);
        problems.check_fields(value, "a test", &["args", "inputs", "instances"]);
        let helpers = problems.entries(value.get("instances"), "`instances`");
        let is_taken = helpers.iter().any(|it| it.key.text == key.text);
        if is_taken || GIVEN.contains(&&*key.text) {
            let message = format!(
                "the test `{}` has the name of one of its instances",
                key.text
            );
            problems.report(Diagnostic::new(message).at(span).help("rename the test"));
        }
    }
    tests.to_vec()
}

impl Composite {
    pub(crate) fn tests(&self) -> impl Iterator<Item = Test> {
        let folder = self.span.source.dir().join("snapshots");
        self.tests.iter().map(move |entry| Test {
            composite: self.id.clone(),
            name: entry.key.text.to_string(),
            file: self.span.source.path.clone(),
            snapshot: folder.join(format!("{}.{}.snap", self.id, entry.key.text)),
        })
    }
}

impl Document {
    /// Puts the instances of `test` in place of the project's.
    pub(crate) fn narrow_to(&mut self, test: &Test, problems: &mut Problems) -> Option<()> {
        let composite = self.composites.get(&test.composite)?;
        let written = composite
            .tests
            .iter()
            .find(|it| *it.key.text == *test.name)?;
        let required = composite.inputs.iter().filter(|it| it.required);
        let wired = Map::from_iter(required.map(|input| {
            let is_cluster = input.entity.as_deref() == Some(CLUSTER);
            (input.name.clone(), GIVEN[usize::from(!is_cluster)].into())
        }));
        let [cluster, mock] = GIVEN;
        let frame = json!({
            "namespace": PROJECT,
            "defaults": {"k8sCluster": cluster},
            "instances": {
                cluster: {"type": "k8s.existing-cluster.v1"},
                mock: {"type": offers::READER, "args": {"project": mock}},
            },
            "subject": {"type": composite.id, "inputs": wired},
        });
        let source = Source::new(
            "the test's project",
            Path::new("/"),
            yaml::to_string(&frame),
        );
        let mut frame = None;
        yaml::parse(&source, Dialect::Project, &mut |node| frame = Some(node)).ok()?;
        let frame = frame?;

        let given = frame.get("subject")?;
        let mut fields = written.value.entries().to_vec();
        fields.retain(|it| &*it.key.text != "instances");
        for field in fields.iter_mut().filter(|it| &*it.key.text == "inputs") {
            field.value = field.value.or(given.get("inputs")?.entries());
        }
        let subject = Entry {
            value: written.value.with_entries(fields).or(given.entries()),
            ..written.clone()
        };
        let own = written
            .value
            .get("instances")
            .unwrap_or(frame.get("instances")?);
        let instances = own.or(frame.get("instances")?.entries()).or(&[subject]);

        self.body = Body::read(
            instances.entries(),
            frame.get("defaults")?.entries(),
            problems,
        );
        self.name = Some(PROJECT.to_owned());
        self.outputs = Section::new();
        for layer in self.environments.values_mut().chain([&mut self.base]) {
            layer.namespace = frame.get("namespace").cloned();
            layer.state = Section::new();
        }
        Some(())
    }
}
