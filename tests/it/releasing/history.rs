//! What becomes a revision, what it says, and which are kept.

use std::process::Command;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{Action, Moment, Proxy, program, run};
use serde_json::json;

use super::{holds, paged, revisions, secret, stored};
use crate::scene::{Scene, map, workload};

/// Applies with every write to the ConfigMap `page` denied.
fn fail(scene: &Scene, word: &str) {
    let proxy = Proxy::new(scene.cluster);
    proxy.rule(|it| match it.is_write() && it.path.ends_with("/page") {
        true => Action::Status(403),
        false => Action::Pass,
    });
    let kubeconfig = proxy.kubeconfig().display();
    scene
        .go(&format!(
            "apply --var word={word} --kubeconfig {kubeconfig}"
        ))
        .code(1);
}

#[test]
fn each_run_with_changes_is_a_revision_that_says_who_did_what() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("history").ok().says("no revision yet");
    scene.go("apply").ok();
    scene.set_env("GITHUB_ACTOR", "release-bot");
    scene.set_env("GITHUB_SHA", "abc1234def");
    scene
        .run(&["apply", "-y", "--var", "word=two", "-m", "Say two"])
        .ok();
    scene.go("apply --var word=two").ok().says("No changes");
    fail(&scene, "three");

    assert_eq!(
        revisions(&scene),
        ["1 apply succeeded", "2 apply succeeded", "3 apply failed"]
    );
    let second = scene.go("history 2 --json").ok().json();
    for (field, expected) in [
        ("actor", json!("release-bot")),
        ("commit", json!("abc1234def")),
        ("message", json!("Say two")),
        ("vars", json!({"word": "two"})),
    ] {
        assert_eq!(second[field], expected);
    }
    assert_eq!(second["counts"]["update"], 1);
    scene.go("history").ok().says("word=two").says("Say two");
    scene.go("history 2").ok().says(r#""one" → "two""#);
    scene.go("history 3").ok().says("not done").says("failed");
    scene.go("history 4").code(1).says("kept: 1, 2, 3");
}

#[test]
fn outside_a_pipeline_git_tells_the_actor_and_the_commit() {
    let (Some(scene), Some(git)) = (paged(&[]), program("git")) else {
        return;
    };
    let git = |line: &str| {
        let mut command = Command::new(&git);
        command.env_clear().env("HOME", scene.root().join("home"));
        run(command.current_dir(scene.dir()).args(line.split(' '))).ok()
    };
    for line in [
        "init",
        "config user.email dev@example.test",
        "config user.name dev",
        "add .",
        "commit -m first",
    ] {
        git(line);
    }
    scene.go("apply").ok();
    scene.edit("word: one", "word: two");
    scene.go("apply").ok();

    let all = scene.go("history --json").json();
    assert_eq!(all[0]["actor"], "dev@example.test");
    assert_eq!(all[0]["commit"], git("rev-parse HEAD").stdout.trim());
    assert_eq!([&all[0]["isDirty"], &all[1]["isDirty"]], [false, true]);
}

#[test]
fn a_run_with_no_changes_reads_no_revision() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    let proxy = Proxy::new(scene.cluster);
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.go("apply").ok().says("No changes");
    assert!(proxy.writes().is_empty());
    for request in proxy.requests() {
        let address = format!("{}?{}", request.path, request.query);
        assert!(!address.contains("revision") && !address.contains("part-"));
    }
}

#[test]
fn ten_are_kept_and_failures_never_push_out_the_last_good_one() {
    let Some(scene) = paged(&[]) else { return };
    for word in 1..=11 {
        scene.go(&format!("apply --var word=w{word}")).ok();
    }
    let kept = revisions(&scene);
    assert_eq!((kept.len(), &*kept[0]), (10, "2 apply succeeded"));

    scene.edit("vars:", "state: {history: 2}\nvars:");
    for word in ["x", "y", "z"] {
        fail(&scene, word);
    }
    assert_eq!(
        revisions(&scene),
        ["11 apply succeeded", "13 apply failed", "14 apply failed"]
    );
    assert_eq!(stored(scene.cluster, &scene).len(), 3);
    scene.go("rollback --dry-run").ok().says("revision 11");
}

#[test]
fn large_files_are_stored_once_and_go_with_the_last_revision_that_has_them() {
    let large = "large: {type: k8s.manifests.v1, args: {sources: [large.yaml]}}";
    let Some(scene) = paged(&[large]) else { return };
    scene.edit("vars:", "state: {history: 1}\nvars:");
    let write = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let noise = String::from_iter((0..1_500_000).map(|_| random.alphanumeric()));
        let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: large}}";
        scene.write("large.yaml", &format!("# {noise}\n{object}"));
    };
    let names = || {
        let all = stored(scene.cluster, &scene).into_iter();
        let names = all.map(|it| it["metadata"]["name"].to_string());
        Vec::from_iter(names.filter(|it| it.contains(".part-")))
    };
    write(1);
    scene.go("apply").ok();
    let first = names();
    assert!(first.len() > 1, "{first:?}");
    scene.go("apply --var word=two").ok();
    assert_eq!(names(), first);
    scene.go("rollback --yes").ok();
    assert_eq!(scene.data("page")["word"], "one");

    write(2);
    for word in ["three", "four"] {
        scene.go(&format!("apply --var word={word}")).ok();
    }
    assert!(names().iter().all(|it| !first.contains(it)));
    scene.go("destroy").ok();
    assert!(stored(scene.cluster, &scene).is_empty() && !scene.has_state());
}

#[test]
fn no_secret_is_in_the_history_in_any_encoding() {
    let Some(scene) = Scene::new(&[]) else { return };
    let login = "login: {type: k8s.secret.v1, args: {stringData: {
        made: '${{ secrets.made }}', given: '${{ secrets.given }}', read: '${{ secrets.read }}',
        passed: '${{ vars.apiToken }}'}}}";
    let web = workload(
        "web",
        "container: {image: web, args: ['${{ secrets.given }}'], environment: {A: '${{ secrets.made }}'}}",
    );
    let declared = "made: {generate: password}, given: {env: GIVEN}, read: {file: read.txt}";
    scene.set_with_secrets(declared, &[login, &web, &map("page", "data: {a: visible}")]);
    scene.edit("secrets: {", "vars: {apiToken: none}\nsecrets: {");
    let mut words = Vec::new();
    for round in ["first", "second"] {
        let [given, read, passed] = ["given", "read", "passed"].map(|it| format!("{it}0{round}0x"));
        scene.set_env("GIVEN", &given);
        scene.write("read.txt", &read);
        scene
            .go(&format!(
                "apply --replace --show-secrets --var apiToken={passed} -m {given},{passed}"
            ))
            .ok();
        words.extend([given, read, passed, secret(&scene, "login", "made")]);
    }

    let mut everything = json!(stored(scene.cluster, &scene)).to_string();
    assert!(holds(everything.as_bytes(), "visible"));
    for line in [
        "history",
        "history --json",
        "history 1 -v",
        "history 2 --json",
    ] {
        everything += &scene.go(line).ok().to_string();
    }
    for word in words {
        assert!(!holds(everything.as_bytes(), &word), "{word}");
    }
}

#[test]
fn a_run_that_is_killed_at_any_write_can_be_rolled_back() {
    let Some(scene) = paged(&[]) else { return };
    scene.set_env("LODESTATE_LEASE_SECONDS", "2");
    scene.go("apply").ok();
    scene.edit("word: one", "word: two");
    scene.edit("  page:", &format!("  {}\n  page:", map("new", "data: {}")));
    let proxy = Proxy::new(scene.cluster);
    scene.edit("vars:", "state: {history: 100}\nvars:");
    let mut nth = 1;
    while scene.kill_at_write(&proxy, nth, Moment::After, &["apply", "--yes"]) {
        let has_begun = scene.has("ConfigMap", "new") || scene.data("page")["word"] == "two";
        let last = revisions(&scene).pop().unwrap();
        assert!(!has_begun || last.contains(" apply "), "{nth}: {last}");
        scene.go("rollback 1 --yes").ok();
        assert_eq!(scene.data("page")["word"], "one", "{nth}");
        assert!(!scene.has("ConfigMap", "new"), "{nth}");
        nth += 1;
    }
    assert!(nth > 4);
}

#[test]
fn a_damaged_revision_is_left_out_and_blocks_nothing() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.go("apply --var word=two").ok();
    let name = format!("lodestate-{}.revision-2", scene.name);
    let garbage = json!({"data": {"revision.json": "e30="}});
    scene
        .cluster
        .patch("v1", "Secret", "lodestate", &name, &garbage);

    scene.go("history").ok().says("Revision 2 is damaged");
    scene.go_without_writing("rollback 2 --yes").code(1);
    scene.go("rollback --yes").ok();
    assert_eq!(scene.data("page")["word"], "one");
    assert_eq!(
        revisions(&scene),
        ["1 apply succeeded", "3 rollback succeeded"]
    );
}

#[test]
fn a_later_revision_whose_log_is_damaged_blocks_no_rollback() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.go("apply --var word=two").ok();
    let mut second = stored(scene.cluster, &scene).pop().unwrap();
    let content = &mut second["data"]["revision.json"];
    let head = STANDARD.decode(content.as_str().unwrap()).unwrap();
    let mut head: serde_json::Value = serde_json::from_slice(&head).unwrap();
    head["log"] = json!({"parts": ["missing"]});
    *content = STANDARD.encode(head.to_string()).into();
    let name = second["metadata"]["name"].as_str().unwrap();
    scene
        .cluster
        .patch("v1", "Secret", "lodestate", name, &second);
    scene
        .go("rollback 1 --yes")
        .ok()
        .says("not all the revisions");
}
