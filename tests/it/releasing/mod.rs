//! The release loop: history, rollback, saved plans, reviews, previews and migrations.

mod history;
mod migrations;
mod pods;
mod previews;
mod review;
mod rollback;
mod saved;
mod sparing;

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{Cluster, Project};
use serde_json::Value;

use crate::scene::{Scene, map};

/// A scene whose ConfigMap `page` has the var `word`, which begins as `one`.
fn paged(more: &[&str]) -> Option<Scene> {
    let scene = Scene::new(&[])?;
    let page = map("page", "data: {word: '${{ vars.word }}'}");
    scene.set_with_head("vars: {word: one}", &[&[&*page], more].concat());
    Some(scene)
}

/// Each revision as its number, command and outcome.
#[track_caller]
fn revisions(project: &Project) -> Vec<String> {
    let all = project.run(&["history", "--json"]).ok().json();
    let line = |it: &Value| format!("{} {} {}", it["revision"], it["command"], it["outcome"]);
    let lines = all.as_array().unwrap().iter().map(line);
    lines.map(|it| it.replace('"', "")).collect()
}

/// The Secrets that hold a project's history.
fn stored(cluster: &Cluster, project: &Project) -> Vec<Value> {
    let mut all = cluster.list("v1", "Secret", "lodestate");
    all.retain(|it| {
        let labels = &it["metadata"]["labels"];
        labels["lodestate.dev/revision-of"] == project.name
            || labels["lodestate.dev/part-of"] == project.name
    });
    all
}

/// Whether `word` is in `bytes`, under any number of layers of base64, hex and gzip.
fn holds(bytes: &[u8], word: &str) -> bool {
    let mut unpacked = Vec::new();
    let unpacking = flate2::read::GzDecoder::new(bytes).read_to_end(&mut unpacked);
    if unpacking.is_ok() && !unpacked.is_empty() {
        return holds(&unpacked, word);
    }
    let text = String::from_utf8_lossy(bytes);
    let in_hex = String::from_iter(word.bytes().map(|it| format!("{it:02x}")));
    let is_base64 = |it: char| it.is_ascii_alphanumeric() || "+/=".contains(it);
    let runs = text.split(|it| !is_base64(it)).filter(|it| it.len() >= 8);
    let mut decoded = runs.filter_map(|it| STANDARD.decode(it).ok());
    text.contains(word) || text.contains(&in_hex) || decoded.any(|it| holds(&it, word))
}

/// The text under `key` in a Secret.
#[track_caller]
fn secret(scene: &Scene, name: &str, key: &str) -> String {
    let data = scene.get("Secret", name)["data"][key].take();
    String::from_utf8(STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap()
}
