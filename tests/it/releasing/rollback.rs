//! Where a rollback goes, and what it replays.

use std::fs;

use lodestate_testkit::{Action, Proxy, snapshot_runs};
use serde_json::json;

use super::{paged, revisions};
use crate::scene::{Scene, chart, map};

/// Denies the writes that have one of `words` in them.
fn deny(scene: &Scene, words: &'static [&str]) -> Proxy {
    let proxy = Proxy::new(scene.cluster);
    let namespace = scene.namespace.clone();
    proxy.rule(move |it| {
        let is_ours = it.is_write() && it.path.contains(&namespace);
        match is_ours && words.iter().any(|word| it.body.contains(word)) {
            true => Action::Status(403),
            false => Action::Pass,
        }
    });
    scene.use_kubeconfig(proxy.kubeconfig());
    proxy
}

#[test]
fn a_rollback_is_planned_confirmed_and_recorded_like_any_run() {
    let Some(scene) = paged(&[]) else { return };
    let too_early = scene.go_without_writing("rollback --yes").code(1);
    scene.go("apply").ok();
    let only_one = scene.go_without_writing("rollback --yes").code(1);
    scene.go("apply --var word=two").ok();
    scene.go_without_writing("rollback 7 --yes").code(1);
    scene.go_without_writing("rollback --dry-run").ok();
    scene.go_without_writing("rollback").code(1).says("--yes");
    let back = scene.go("rollback --yes").ok();
    snapshot_runs("rollback", &[too_early, only_one, back]);

    assert_eq!(scene.data("page")["word"], "one");
    assert_eq!(scene.go("history 3 --json").json()["rolledBackTo"], 1);
    scene.assert_no_changes();
    scene.go_without_writing("rollback 1 --yes").ok();
    scene.go("rollback --yes").ok();
    assert_eq!(scene.data("page")["word"], "two");
    assert_eq!(revisions(&scene)[3], "4 rollback succeeded");
}

#[test]
fn any_checkout_that_finds_the_state_can_roll_back_charts_and_files() {
    let raw = "raw: {type: k8s.manifests.v1, args: {sources: [raw]}}";
    let Some(scene) = Scene::new(&[raw, &chart("")]) else {
        return;
    };
    let object = |name: &str, word: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{word: {word}}}}}"
        )
    };
    for word in ["one", "two"] {
        scene.write(&format!("raw/{word}.yaml"), &object(word, word));
        scene.write_chart(&[&object("charted", word)]);
        scene.go("apply").ok();
    }
    let yaml = scene.read("lodestate.yaml");
    fs::remove_dir_all(scene.dir()).unwrap();

    let (head, _) = yaml.split_once("  raw:").unwrap();
    let elsewhere = crate::project(scene.cluster, head);
    elsewhere.run(&["rollback", "--yes"]).ok();
    assert_eq!(scene.data("charted")["word"], "one");
    assert!(scene.has("ConfigMap", "one") && !scene.has("ConfigMap", "two"));
    assert_eq!(fs::read_dir(elsewhere.dir()).unwrap().count(), 1);
}

#[test]
fn a_checkout_whose_instances_are_broken_can_still_roll_back() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.go("apply --var word=two").ok();
    scene.edit("k8s.config-map.v1", "k8s.no-such-thing.v1");
    scene.go("history").ok();
    scene.go("rollback --yes").ok();
    assert_eq!(scene.data("page")["word"], "one");
}

#[test]
fn the_default_target_is_the_last_success() {
    let other = map("other", "data: {word: 'other-${{ vars.word }}'}");
    let Some(scene) = paged(&[&other]) else {
        return;
    };
    let _proxy = deny(&scene, &["other-bad"]);
    scene.go("apply").ok();
    scene.go("apply --var word=bad1").code(1);
    scene.go("apply --var word=bad2").code(1);
    assert_eq!(scene.data("page")["word"], "bad2");
    scene.go("rollback --yes").ok().says("revision 1");
    assert_eq!(scene.data("page")["word"], "one");
}

#[test]
fn a_failed_apply_takes_the_whole_project_back_and_reports_both() {
    let other = map("other", "data: {word: 'other-${{ vars.word }}'}");
    let Some(scene) = paged(&[&other]) else {
        return;
    };
    let proxy = deny(&scene, &["other-bad"]);
    let release = |more: &[&str]| {
        let line = ["apply", "-y", "--rollback-on-failure", "--var", "word=bad"];
        scene.run(&[&line, more].concat()).code(1)
    };
    release(&[])
        .says("no good revision")
        .says("not rolled back");
    assert!(scene.has("ConfigMap", "page"));

    scene.go("apply --var word=good").ok();
    release(&[]).says("other").says("rolled back to revision 2");
    assert_eq!(scene.data("page")["word"], "good");
    let result = release(&["--json"]).json();
    assert_eq!(result["succeeded"], false);
    assert_eq!(result["rollback"]["succeeded"], true);
    assert_eq!(result["rollback"]["plan"]["rollsBackTo"], 4);

    drop(proxy);
    let _proxy = deny(&scene, &["other-bad", "\"good\""]);
    release(&[]).says("and so did its rollback");
    let last = revisions(&scene).split_off(6);
    assert_eq!(last, ["7 apply failed", "8 rollback failed"]);
}

#[test]
fn a_rollback_compares_with_the_live_objects() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.go("apply --var word=two").ok();
    scene.change("ConfigMap", "page", &json!({"data": {"word": "by hand"}}));
    scene.go("rollback --yes").ok().says("by hand");
    assert_eq!(scene.data("page")["word"], "one");
}

#[test]
fn a_targeted_revision_takes_back_only_its_targets() {
    let other = map("other", "data: {word: '${{ vars.word }}'}");
    let Some(scene) = paged(&[&other]) else {
        return;
    };
    scene.go("apply").ok();
    scene.go("apply --var word=two --target page").ok();
    scene.go("apply --var word=three").ok();
    let words = || ["page", "other"].map(|it| scene.data(it)["word"].take());
    scene
        .go("rollback --dry-run")
        .ok()
        .says("revision 1")
        .says("also takes back revision 2");
    scene.go("rollback 2 --yes").ok().says("only `page`");
    assert_eq!(words(), ["two", "three"]);
}

#[test]
fn a_destroy_can_be_rolled_back_while_state_remains() {
    let Some(scene) = Scene::new(&[crate::scene::LOGIN]) else {
        return;
    };
    scene.go("apply").ok();
    let before = scene.get("Secret", "login")["data"].take();
    scene.go("destroy").ok();
    scene.go("rollback 2 --yes").code(1).says("is a destroy");
    scene.go("rollback --yes").ok();
    assert_eq!(scene.get("Secret", "login")["data"], before);
}

#[test]
fn the_lock_is_held_from_a_failed_apply_through_its_rollback() {
    let other = map("other", "data: {word: 'other-${{ vars.word }}'}");
    let Some(scene) = paged(&[&other]) else {
        return;
    };
    let proxy = deny(&scene, &["other-bad"]);
    let releases = || {
        let all = proxy.writes().into_iter();
        all.filter(|it| it.path.contains("/leases") && it.method == "DELETE")
            .count()
    };
    scene.go("apply").ok();
    assert_eq!(releases(), 1);
    let line = ["apply", "-y", "--rollback-on-failure", "--var", "word=bad"];
    scene.run(&line).code(1).says("was rolled back");
    assert_eq!(releases(), 2);
    scene
        .go("rollback --dry-run --var word=other")
        .ok()
        .says("has gone back to this revision already")
        .says("`--var word` only helps to find the state");
}

#[test]
fn a_failed_apply_names_the_way_back_if_there_is_one() {
    let other = map("other", "data: {word: 'other-${{ vars.word }}'}");
    let Some(scene) = paged(&[&other]) else {
        return;
    };
    let _proxy = deny(&scene, &["other-bad"]);
    let fail = || scene.go("apply --var word=bad").code(1);
    fail().never_says("rollback");
    scene.go("apply --var word=good").ok();
    fail().says("To go back to revision 2, run `lodestate rollback`");
    scene.go("rollback --yes").ok().says("revision 2");
}
