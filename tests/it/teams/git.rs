//! Composites from git: their pins, their cache, and their versions.

use std::{fs, os::unix::fs::PermissionsExt};

use super::{Library, composite};
use crate::{
    manifests::HEAD,
    offline,
    scene::{Scene, map},
};

const THING: &str = "thing: {type: team.thing.v1}";

fn entry(reference: &str) -> String {
    format!("components: [{{git: ../library, ref: {reference}, path: lib}}]\n")
}

/// Releases a composite whose ConfigMap has `word`, from a file beside it.
fn release(library: &Library<'_>, tag: &str, word: &str) -> String {
    let settings = map("settings", "files: {word: {from: data/word}}");
    library.write("lib/thing.yaml", &composite("", &[&settings]));
    library.write("lib/data/word", word);
    library.release(tag)
}

#[test]
fn a_tag_is_pinned_and_a_moved_one_is_refused_until_it_is_pinned_again() {
    let Some(scene) = Scene::new(&[]) else { return };
    let library = Library::of(&scene);
    let first = release(&library, "v1", "one");
    scene.set_with_head(&entry("v1"), &[THING]);
    scene.go("apply").ok();
    let word = || scene.data("thing-settings")["word"].clone();
    assert_eq!(word(), "one");
    assert!(scene.read("lodestate.lock").contains(&first));

    let moved = release(&library, "v1", "moved");
    scene.assert_no_changes();
    library.clear_cache();
    let refused = scene.go("apply --json").fails().says("has been moved");
    refused.says("--repin").never_says("no component");
    assert_eq!(refused.json()["error"]["code"], "pin-mismatch");
    scene.go("status").says("thing/settings");
    assert_eq!(word(), "one");
    scene.go("apply --repin").ok();
    assert_eq!(word(), "moved");
    assert!(scene.read("lodestate.lock").contains(&moved));

    // A new version is a new tag, and takes no flag.
    release(&library, "v2", "two");
    scene.set_with_head(&entry("v2"), &[THING]);
    scene.go("plan --out next.plan").ok().says("two");
    // Another machine has its cache elsewhere.
    scene.set_env("LODESTATE_CACHE", scene.root().join("deep/er/cache"));
    scene.run(&["apply", "next.plan"]).ok();
    assert_eq!(word(), "two");

    fs::remove_dir_all(library.folder()).unwrap();
    scene.assert_no_changes();
    scene.set_env("LODESTATE_CACHE", scene.root().join("empty"));
    scene
        .go("plan")
        .fails()
        .says("cannot fetch `v2` of ../library");
    scene.run(&["rollback", "--yes"]).ok();
    assert_eq!(word(), "moved");
    scene.go("destroy").ok();
    assert!(!scene.has("ConfigMap", "thing-settings"));
}

#[test]
fn a_branch_stays_at_its_pinned_commit() {
    let Some(scene) = Scene::new(&[]) else { return };
    let library = Library::of(&scene);
    let first = release(&library, "v1", "one");
    for reference in [&first, "main"] {
        scene.set_with_head(&entry(reference), &[THING]);
        scene.go("apply --repin").ok();
    }
    release(&library, "v2", "two");
    library.clear_cache();
    scene.assert_no_changes();
    scene.go("apply --repin").ok();
    assert_eq!(scene.data("thing-settings")["word"], "two");

    library.git(&[
        "commit",
        "--quiet",
        "--amend",
        "--allow-empty",
        "-m",
        "forced",
    ]);
    library.clear_cache();
    scene.go("plan").fails().says("has been moved");
}

#[test]
fn a_repository_with_sha_256_is_fetched_by_tag_and_by_commit() {
    let Some(scene) = Scene::new(&[]) else { return };
    let library = Library::of(&scene);
    library.write("lib/data/word", "");
    library.git(&["init", "--quiet", "--object-format=sha256"]);
    let commit = release(&library, "v1", "one");
    assert_eq!(commit.len(), 64);
    for reference in ["v1", &commit] {
        scene.set_with_head(&entry(reference), &[THING]);
        scene.go("apply").ok();
        assert_eq!(scene.data("thing-settings")["word"], "one");
        library.clear_cache();
        scene.assert_no_changes();
        library.clear_cache();
    }
}

#[test]
fn a_wrong_entry_is_named_with_its_line_and_without_its_token() {
    let project = offline("");
    let library = Library::of(&project);
    release(&library, "v1", "one");
    library.write("broken/thing.yaml", "type: team.thing.v1\ninstancs: {}\n");
    library.release("v1");
    for (entry, error) in [
        ("{git: ../library, ref: v9}", "couldn't find remote ref v9"),
        (
            "{git: ../nowhere, ref: v1}",
            "cannot fetch `v1` of ../nowhere",
        ),
        (
            "{git: ../library, ref: v1, path: libs}",
            "has no folder `libs`",
        ),
        (
            "{git: ../library, ref: v1, path: lib/data}",
            "has no composite",
        ),
        ("{git: ../library, ref: v1, path: ../work}", "stay in it"),
        (
            "{git: ../library, ref: v1, path: broken}",
            "../library@v1/broken/thing.yaml:2",
        ),
        ("{git: ../library}", "needs `git` and `ref`"),
        ("{git: ../library, tag: v1}", "unknown field `tag`"),
        ("{git: ../library, ref: '--upload-pack=x'}", "must be a tag"),
        (
            "{git: ../library, ref: '${{ vars.v }}'}",
            "cannot hold a reference",
        ),
        (
            "{git: 'http://hush-token@127.0.0.1:1/a.git', ref: v1}",
            "of http://127.0.0.1:1/a.git",
        ),
    ] {
        project.set_yaml(&format!("components: [{entry}]\n{HEAD}"));
        let refused = project.run(&["validate"]).fails().says(error);
        refused.says(".yaml:").never_says("hush-token");
    }
}

#[test]
fn the_users_settings_of_git_run_no_hook_of_the_repository() {
    let project = offline(&format!("{}{HEAD}  {THING}", entry("v1")));
    let library = Library::of(&project);
    let trace = project.root().join("ran");
    library.write(
        "hooks/post-checkout",
        &format!("#!/bin/sh\ntouch {}", trace.display()),
    );
    let hook = library.folder().join("hooks/post-checkout");
    fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    release(&library, "v1", "one");
    project.write(
        "../home/.gitconfig",
        "[core]\nhooksPath = hooks\n[init]\ndefaultObjectFormat = sha256\n",
    );
    project.run(&["validate"]).ok();
    assert!(!trace.exists());
}
