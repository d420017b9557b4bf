//! Turning what `helm template` prints into objects.

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Key,
    chart::{Manifest, Release},
    names,
    question::Defined,
    yaml,
};
use serde_json::{Value, json};

use super::files::ChartFiles;
use crate::error::{Error, Result};

/// The added template that prints `NOTES.txt` as a comment. Its name has it rendered next
/// to that file.
pub(super) const NOTES: &str = "NOTES.txt.yaml";

/// The objects in the chart's own `crds/`.
pub(super) fn crds(files: &ChartFiles) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for (name, content) in files.iter().filter(|(name, _)| name.starts_with("crds/")) {
        if [".yaml", ".yml", ".json"]
            .iter()
            .any(|extension| name.to_lowercase().ends_with(extension))
        {
            read(&format!("{}/{name}", files.name()), content, &mut manifests)?;
        }
    }
    Ok(manifests)
}

/// The objects and notes in Helm's output, less the chart's own `crds/`.
pub(super) fn parse(output: &str) -> Result<Release> {
    let mut release = Release::default();
    // Whatever comes before the first document is chatter.
    for part in format!("\n{output}").split("\n---\n# Source: ").skip(1) {
        let (source, text) = part.split_once('\n').unwrap_or((part, ""));
        let inside = source.split_once('/').map_or("", |(_, inside)| inside);
        if inside.strip_prefix("templates/") == Some(NOTES) {
            let notes = STANDARD
                .decode(text.trim_start_matches('#').trim())
                .map_err(Error::new)?;
            release.notes = Some(String::from_utf8_lossy(&notes).trim().to_owned())
                .filter(|notes| !notes.is_empty());
        } else if !inside.starts_with("crds/") {
            read(
                source,
                format!("{}\n", text.trim_end()).as_bytes(),
                &mut release.manifests,
            )?;
        }
    }
    Ok(release)
}

/// What the CustomResourceDefinitions among these define.
pub(super) fn definitions<'a>(manifests: impl IntoIterator<Item = &'a Manifest>) -> Vec<Defined> {
    let bodies = manifests.into_iter().map(|manifest| &manifest.body);
    bodies
        .filter(|body| body["kind"] == "CustomResourceDefinition")
        .map(Defined::of)
        .collect()
}

/// Of objects that a chart declares twice, keeps the later, which is the one that Helm
/// leaves behind.
pub(super) fn drop_repeats(manifests: &mut Vec<Manifest>) {
    let mut seen = HashSet::new();
    manifests.reverse();
    manifests.retain(|manifest| {
        seen.insert((
            Key::of("", &manifest.body),
            manifest.hook().map(|hook| json!(hook.phases).to_string()),
        ))
    });
    manifests.reverse();
}

fn read(source: &str, text: &[u8], manifests: &mut Vec<Manifest>) -> Result<()> {
    let documents = yaml::documents(source, text).map_err(|error| {
        Error::new(format!(
            "{source} yields YAML that cannot be read: {}",
            error.message
        ))
    })?;
    documents
        .into_iter()
        .try_for_each(|document| add(source, document, manifests))
}

fn add(source: &str, mut body: Value, manifests: &mut Vec<Manifest>) -> Result<()> {
    let kind = body["kind"].as_str().unwrap_or_default().to_owned();
    if kind.ends_with("List")
        && let Some(items) = body.get_mut("items")
    {
        let items = items.as_array_mut().map(std::mem::take).unwrap_or_default();
        return items
            .into_iter()
            .try_for_each(|item| add(source, item, manifests));
    }
    if let Some(prefix) = body["metadata"]["generateName"]
        .as_str()
        .filter(|_| body["metadata"]["name"].is_null())
    {
        let is_alike = |it: &&Manifest| {
            it.source == source
                && it.body["metadata"]["generateName"] == prefix
                && it.body["kind"] == *kind
        };
        let seed = match manifests.iter().filter(is_alike).count() {
            0 => source.into(),
            earlier => json!([source, earlier]),
        };
        body["metadata"]["name"] = format!("{prefix}{:.5}", names::digest(&seed)).into();
    }
    let mut manifest = Manifest::new(source, body);
    if manifest.hook().is_some_and(|hook| hook.phases.is_empty()) {
        return Ok(());
    }
    let body = &mut manifest.body;
    if kind.is_empty() || !body["apiVersion"].is_string() || !body["metadata"]["name"].is_string() {
        return Err(Error::new(format!(
            "{source} yields an object without `apiVersion`, `kind` or a name"
        )));
    }
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.retain(|field, value| {
            field != "namespace" || value.as_str().is_some_and(|name| !name.is_empty())
        });
    }
    manifests.push(manifest);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chatter_comments_and_tests_yield_no_objects() {
        let output = "Pulled: registry.example/web:1\nDigest: sha256:00\n---\n# Source: web/templates/a.yaml\n# nothing\n\
            ---\n# Source: web/templates/b.yaml\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: ''}}\n\
            ---\n# Source: web/templates/c.yaml\nkind: Pod\nmetadata: {annotations: {helm.sh/hook: test}}\n";
        let bodies: Vec<_> = parse(output)
            .unwrap()
            .manifests
            .into_iter()
            .map(|manifest| manifest.body)
            .collect();
        assert_eq!(
            bodies,
            [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}})]
        );
    }
}
