//! `plan --out FILE`, and `apply FILE`.

use std::fs;

use lodestate_testkit::Cluster;
use serde_json::json;

use super::{holds, paged, revisions, secret};
use crate::scene::{LOGIN, Scene, after_the_plan, chart, map, workload};

#[test]
fn a_plan_file_is_applied_with_its_vars_and_flags_and_without_a_prompt() {
    let theirs = map("theirs", "data: {a: b}");
    let Some(scene) = paged(&[&theirs]) else {
        return;
    };
    scene.given_map("theirs", &json!({}));
    scene.go_without_writing("plan --out refused").code(1);
    assert!(!scene.dir().join("refused").exists());
    scene
        .go_without_writing("plan --adopt --var word=two --out plan")
        .ok();

    scene.run(&["apply", "plan", "-m", "Reviewed"]).ok();
    assert_eq!(scene.data("page")["word"], "two");
    assert_eq!(revisions(&scene), ["1 apply succeeded"]);
    scene.go_without_writing("apply plan").code(1).says("stale");

    scene.go("plan --destroy --var word=two --out plan").ok();
    scene.run(&["apply", "plan"]).ok();
    assert!(!scene.has("ConfigMap", "page"));
}

#[test]
fn a_first_plan_with_generated_values_is_applied_from_another_checkout() {
    let web = workload(
        "web",
        "container: {image: web, port: 80, environment: {A: '${{ secrets.password }}'}}",
    );
    let address = map("address", "data: {ip: '${{ web.endpoints[1].host }}'}");
    let Some(scene) = Scene::bare(&[LOGIN, &web, &address, &chart("")]) else {
        return;
    };
    scene.write_chart(&[
        "{apiVersion: v1, kind: Secret, metadata: {name: random}, stringData: {password: '{{ randAlphaNum 20 }}'} }",
    ]);
    scene.go("plan --out plan").ok();
    let other = crate::project(scene.cluster, "");
    for file in [
        "lodestate.yaml",
        "plan",
        "chart/Chart.yaml",
        "chart/templates/all.yaml",
    ] {
        other.write(file, &scene.read(file));
    }
    other.run(&["apply", "plan", "--no-wait"]).ok();
    scene.assert_no_changes();
    assert!(scene.has("Secret", "random"));
}

#[test]
fn a_stale_plan_is_refused_before_any_write_and_says_what_has_changed() {
    let raw = "raw: {type: k8s.manifests.v1, args: {sources: [raw]}}";
    let Some(scene) = paged(&[raw, LOGIN]) else {
        return;
    };
    scene.edit("{generate: password}", "{env: PASSWORD}");
    scene.set_env("PASSWORD", "the-first-value");
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: raw}}";
    scene.write("raw/a.yaml", object);
    scene.go("apply").ok();
    let refuses = |change: &dyn Fn(), flags: &str, cause: &str| {
        scene.go("plan --var word=two --out plan").ok();
        change();
        scene
            .go_without_writing(&format!("apply plan{flags}"))
            .code(1)
            .says(cause);
    };
    let by_hand = json!({"data": {"word": "by hand"}});
    let page = format!("ConfigMap {}/page", scene.namespace);
    let delete = |name| {
        scene
            .cluster
            .delete("v1", "ConfigMap", &scene.namespace, name);
    };
    refuses(&|| (), " --var word=three", "--var word has changed");
    refuses(&|| scene.change("ConfigMap", "page", &by_hand), "", &page);
    refuses(&|| delete("page"), "", &page);
    refuses(&|| delete("raw"), "", "/raw");
    refuses(&|| drop(scene.go("apply").ok()), "", "another run");
    refuses(
        &|| scene.edit("word: one", "word: uno"),
        "",
        "lodestate.yaml has changed",
    );
    refuses(
        &|| drop(scene.write("raw/b.yaml", &object.replace("raw", "more"))),
        "",
        "raw/b.yaml is new",
    );
    refuses(
        &|| scene.set_env("PASSWORD", "the-second-value"),
        "",
        "the secret `password` has changed",
    );
}

#[test]
fn what_does_not_touch_the_plan_leaves_it_valid() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.go("plan --var word=two --out plan").ok();
    let label = json!({"metadata": {"annotations": {"theirs": "yes"}}});
    scene.change("ConfigMap", "page", &label);
    scene.write("README.md", "Not an input");
    let text = scene.read("plan").replace('\n', "\r\n");
    scene.write("plan", &format!("\u{feff}{text}"));
    scene.run(&["apply", "plan"]).ok();
    assert_eq!(scene.data("page")["word"], "two");
}

#[test]
fn a_plan_that_goes_stale_during_the_run_is_not_made_anew_even_under_yes() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("apply").ok();
    scene.go("plan --var word=two --out plan").ok();
    let meddle = |cluster: &Cluster, namespace: &str| {
        let patch = json!({"data": {"word": "by hand"}});
        cluster.patch("v1", "ConfigMap", namespace, "page", &patch);
    };
    scene
        .go_meddling("apply plan", after_the_plan, meddle)
        .code(1);
    assert_eq!(scene.data("page")["word"], "by hand");
}

#[test]
fn a_plan_for_another_cluster_project_or_environment_is_refused() {
    let (Some(scene), Some(other)) = (paged(&[]), Cluster::fresh()) else {
        return;
    };
    scene.edit("vars:", "environments: {a: {}, b: {}}\nvars:");
    scene.go("plan -e a --out plan").ok();
    scene
        .go_without_writing("apply plan -e b")
        .code(1)
        .says(&format!("the plan is for `{}.a`", scene.name));
    let elsewhere = format!("apply plan --kubeconfig {}", other.kubeconfig().display());
    scene.go(&elsewhere).code(1).says("is for the cluster");
    assert_eq!(other.get("v1", "Namespace", "", "lodestate"), None);
    scene.edit("$NAME", "renamed-$NAME");
    scene
        .go_without_writing("apply plan")
        .code(1)
        .says("the plan is for");
}

#[test]
fn a_file_that_is_no_sound_plan_is_named_and_a_plan_overwrites_no_other_file() {
    let Some(scene) = paged(&[]) else { return };
    scene.go("plan --var word=two --out plan").ok();
    let good = scene.read("plan");
    let cut = &good[..good.len() * 9 / 10];
    for (text, cause) in [
        ("", "not a plan file"),
        ("[1]", "not a plan file"),
        (cut, "damaged at line"),
        (&good.replace("two", "six"), "has been edited"),
        (r#"{"lodestatePlan": "0.0.1"}"#, "Lodestate 0.0.1"),
    ] {
        scene.write("bad", text);
        scene.go_without_writing("apply bad").code(1).says(cause);
    }
    fs::write(scene.dir().join("bad"), [0xff, 0, 0x80]).unwrap();
    for file in ["bad", "missing", "lodestate.yaml", "."] {
        let line = format!("apply {file}");
        scene
            .go_without_writing(&line)
            .code(1)
            .says(&format!(" {file}: "));
    }
    let project = scene.read("lodestate.yaml");
    scene.go("plan --out lodestate.yaml").code(1);
    assert_eq!(scene.read("lodestate.yaml"), project);
}

#[test]
fn a_plan_file_holds_no_secret_in_any_encoding() {
    let Some(scene) = Scene::new(&[]) else { return };
    let login = "login: {type: k8s.secret.v1, args: {stringData: {made: '${{ secrets.made }}',
        given: '${{ secrets.given }}', passed: '${{ vars.apiToken }}', password: written0out}}}";
    scene.set_with_secrets("made: {generate: password}, given: {env: GIVEN}", &[login]);
    scene.edit("secrets: {", "vars: {apiToken: none}\nsecrets: {");
    let mut words = vec!["written0out".to_owned()];
    for round in ["first", "second"] {
        let [given, passed] = ["given", "passed"].map(|it| format!("{it}0{round}0x"));
        scene.set_env("GIVEN", &given);
        let var = format!("--var apiToken={passed}");
        scene
            .go(&format!("plan --show-secrets {var} --out plan"))
            .ok();
        scene.go("apply plan").code(1).says("Pass it again");
        scene.go(&format!("apply plan {var}")).ok();
        assert_eq!(secret(&scene, "login", "passed"), passed);
        words.extend([given, passed, secret(&scene, "login", "made")]);
        for word in &words {
            assert!(!holds(scene.read("plan").as_bytes(), word), "{word}");
        }
    }
}

#[test]
fn a_var_is_left_out_of_the_file_if_it_goes_into_a_secret_and_nowhere_else() {
    let login = "login: {type: k8s.secret.v1, args: {stringData: {host: db2, version: '${{ vars.word }}'}}}";
    let count = map("count", "data: {a: 'x${{ vars.count }}'}");
    let app = chart("key: '${{ vars.stripe }}'");
    let Some(scene) = paged(&[login, &count, &app]) else {
        return;
    };
    scene.edit("word: one", "word: one, count: 1, stripe: none");
    scene.write_chart(&[
        "{apiVersion: v1, kind: Secret, metadata: {name: hook, annotations: {helm.sh/hook: pre-install} }, stringData: {a: '{{ .Values.key }}'} }",
    ]);
    scene
        .go("plan --var word=v1.2.3-abcdef --var count=2 --var stripe=sk0hooked0x --out plan")
        .ok()
        .says("`--var stripe` may be a credential");
    assert!(!holds(scene.read("plan").as_bytes(), "sk0hooked0x"));
    scene.go("apply plan --var stripe=sk0hooked0x").ok();
}
