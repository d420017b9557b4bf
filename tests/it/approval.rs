//! Apply never goes beyond what was approved: under `--yes`, and at the prompt.

use std::process::Command;

use lodestate_testkit::{Cluster, Request, Running, eventually, spawn};
use serde_json::{Value, json};

use crate::scene::{
    LOGIN, Scene, VOLUME, WIDGETS, after_the_plan, chart, config_map, manifests, map, with,
};

const QUESTION: &str = "[y/N]";

fn edit_text(cluster: &Cluster, namespace: &str, patch: &Value) {
    cluster.patch("v1", "ConfigMap", namespace, "text", patch);
}

/// An applied project whose next plan changes one of the two keys of the ConfigMap `text`.
fn about_to_change() -> Option<Scene> {
    let scene = Scene::new(&[])?;
    scene.reach(&[&map("text", "data: {a: old, b: same}")]);
    scene.edit("a: old", "a: new");
    Some(scene)
}

/// A run on a terminal of its own, as far as its first question.
struct AtPrompt {
    running: Running,
    questions: usize,
}

impl AtPrompt {
    fn start(scene: &Scene, args: &str) -> Self {
        let inner = scene.command(&[]);
        let mut command = Command::new("script");
        command.args([
            "--quiet",
            "--return",
            "--command",
            &format!("\"$BINARY\" {args}"),
            "/dev/null",
        ]);
        command.env_clear().envs(
            inner
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command
            .env("BINARY", inner.get_program())
            .env("NO_COLOR", "1")
            .current_dir(scene.dir());
        let mut prompt = Self {
            running: spawn(&mut command),
            questions: 0,
        };
        prompt.next_question();
        prompt
    }

    /// Waits for another question, and returns what was printed since the last.
    #[track_caller]
    fn next_question(&mut self) -> String {
        self.questions += 1;
        let parts = |running: &mut Running| {
            Vec::from_iter(running.output().stdout.split(QUESTION).map(str::to_owned))
        };
        eventually("a question", || {
            self.running.has_exited() || parts(&mut self.running).len() > self.questions
        });
        let mut parts = parts(&mut self.running);
        assert!(
            parts.len() > self.questions,
            "no question from {}",
            self.running.output()
        );
        parts.swap_remove(self.questions - 1)
    }

    /// Confirms, after which the run must ask again. Returns the new plan.
    #[track_caller]
    fn confirm_and_be_asked_again(&mut self) -> String {
        self.running.send("y\n");
        self.next_question()
    }

    /// Gives the last answer, and returns the exit code.
    #[track_caller]
    fn finish(mut self, answer: &str) -> i32 {
        self.running.send(format!("{answer}\n"));
        eventually("the run to end or to ask again", || {
            self.running.has_exited()
                || self.running.output().stdout.matches(QUESTION).count() > self.questions
        });
        let output = self.running.output();
        assert_eq!(
            output.stdout.matches(QUESTION).count(),
            self.questions,
            "{output}"
        );
        output.exit_code.unwrap()
    }
}

#[test]
fn at_the_prompt_a_hand_edit_is_asked_about_and_a_no_writes_nothing() {
    let Some(scene) = about_to_change() else {
        return;
    };
    let mut prompt = AtPrompt::start(&scene, "apply");
    scene.change("ConfigMap", "text", &json!({"data": {"b": "hotfix"}}));
    let plan = prompt.confirm_and_be_asked_again();
    assert!(plan.contains(r#"data.b: "hotfix" → "same""#), "{plan}");
    assert_eq!(prompt.finish("n"), 1);
    assert_eq!(scene.data("text"), json!({"a": "old", "b": "hotfix"}));
}

#[test]
fn at_the_prompt_a_deletion_of_what_was_unchanged_is_asked_about_and_a_yes_goes_on() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "data: {a: old}"), &map("other", "")]);
    scene.edit("a: old", "a: new");
    let mut prompt = AtPrompt::start(&scene, "apply");
    scene
        .cluster
        .delete("v1", "ConfigMap", &scene.namespace, "other");
    let plan = prompt.confirm_and_be_asked_again();
    assert!(plan.contains("+ create ConfigMap"), "{plan}");
    assert_eq!(scene.data("text"), json!({"a": "old"}));
    assert_eq!(prompt.finish("y"), 0);
    scene.assert_no_changes();
}

#[test]
fn at_the_prompt_a_changed_project_or_manifest_is_asked_about() {
    let manifest = |text| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: file}}, data: {{a: {text}}}}}"
        )
    };
    let files = "files: {type: k8s.manifests.v1, args: {sources: [file.yaml]}}";
    let Some(scene) = Scene::new(&[files, &map("text", "data: {a: first}")]) else {
        return;
    };
    scene.write("file.yaml", &manifest("one"));
    let mut prompt = AtPrompt::start(&scene, "apply -v");
    scene.write("file.yaml", &manifest("two"));
    assert!(prompt.confirm_and_be_asked_again().contains("a: two"));
    scene.edit("a: first", "a: second");
    assert!(prompt.confirm_and_be_asked_again().contains("a: second"));
    assert!(!scene.has("ConfigMap", "file") && !scene.has_state());
    assert_eq!(prompt.finish("y"), 0);
    scene.assert_no_changes();
}

#[test]
fn at_the_prompt_a_destroy_asks_about_what_another_run_has_added() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "")]);
    let mut prompt = AtPrompt::start(&scene, "destroy");
    scene.reach(&[&map("text", ""), &map("added", "")]);
    assert!(prompt.confirm_and_be_asked_again().contains("/added"));
    assert_eq!(prompt.finish("n"), 1);
    assert!(scene.has("ConfigMap", "text") && scene.has("ConfigMap", "added"));
}

#[test]
fn at_the_prompt_what_is_harmless_is_not_asked_about() {
    let Some(scene) = about_to_change() else {
        return;
    };
    let authority = "ca: {type: tls.local-ca.v1}";
    let certificate =
        "cert: {type: tls.certificate.v1, inputs: {tlsIssuers: [ca]}, args: {dnsNames: [a.test]}}";
    // New passwords, keys and certificates are random, and must be the same in the plan
    // that is made again.
    scene.set(&[
        &map("text", "data: {a: new, b: same}"),
        LOGIN,
        authority,
        certificate,
    ]);
    let prompt = AtPrompt::start(&scene, "apply");
    scene.change(
        "ConfigMap",
        "text",
        &json!({"metadata": {"labels": {"theirs": "x"}}, "data": {"c": "theirs"}}),
    );
    scene.edit("instances:", "# A comment.\ninstances:");
    assert_eq!(prompt.finish("y"), 0);
    assert_eq!(
        scene.data("text"),
        json!({"a": "new", "b": "same", "c": "theirs"})
    );
    scene.assert_no_changes();
}

#[test]
fn at_the_prompt_a_first_install_is_asked_about_once() {
    let space = "space: {type: k8s.namespace.v1, args: {name: $NS}}";
    let Some(scene) = Scene::bare(&[
        space,
        &manifests("crds", &[WIDGETS]),
        &with("dependsOn: [crds]", &chart("")),
    ]) else {
        return;
    };
    // Taking the lease makes this namespace before the plan's creation of it.
    scene.edit("instances:", "state: {namespace: $NS}\ninstances:");
    let knows_widgets = scene.expand(r#"{{ .Capabilities.APIVersions.Has "$NS.test/v1" }}"#);
    scene.write_chart(&[
        "{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {password: {{ randAlpha 16 }} }}",
        &format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, data: {{a: '{knows_widgets}'}}}}"
        ),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, annotations: {helm.sh/hook: pre-install}}}",
    ]);
    assert_eq!(AtPrompt::start(&scene, "apply").finish("y"), 0);
    assert_eq!(scene.data("app"), json!({"a": "true"}));
    scene.assert_no_changes();
}

#[test]
fn at_the_prompt_a_field_that_is_no_longer_ignored_is_asked_about() {
    let Some(scene) = Scene::new(&[]) else { return };
    let ignoring = "ignoreFields: [{kind: ConfigMap, paths: [/data/b]}]";
    scene.reach(&[&with(ignoring, &map("text", "data: {a: old, b: same}"))]);
    scene.change("ConfigMap", "text", &json!({"data": {"b": "theirs"}}));
    scene.edit("a: old", "a: new");
    let mut prompt = AtPrompt::start(&scene, "apply");
    scene.edit(ignoring, "ignoreFields: []");
    assert!(
        prompt
            .confirm_and_be_asked_again()
            .contains(r#"data.b: "theirs" → "same""#)
    );
    assert_eq!(prompt.finish("n"), 1);
}

#[test]
fn under_yes_a_hand_edit_or_a_deletion_gets_a_new_plan() {
    let Some(scene) = about_to_change() else {
        return;
    };
    let edit = |cluster: &Cluster, namespace: &str| {
        edit_text(cluster, namespace, &json!({"data": {"b": "hotfix"}}))
    };
    scene
        .go_meddling("apply", after_the_plan, edit)
        .ok()
        .snapshot("hand_edit");
    assert_eq!(scene.data("text"), json!({"a": "new", "b": "same"}));

    scene.edit("a: new", "a: newer");
    let delete = |cluster: &Cluster, namespace: &str| {
        assert!(cluster.delete("v1", "ConfigMap", namespace, "text"))
    };
    scene
        .go_meddling("apply", after_the_plan, delete)
        .ok()
        .snapshot("deletion");
    scene.assert_no_changes();
}

#[test]
fn a_hand_edit_between_the_last_look_and_the_write_is_not_overwritten_unseen() {
    let Some(scene) = about_to_change() else {
        return;
    };
    let the_write =
        |request: &Request| request.is_write() && request.path.ends_with("/configmaps/text");
    let edit = |cluster: &Cluster, namespace: &str| {
        edit_text(cluster, namespace, &json!({"data": {"b": "hotfix"}}))
    };
    scene
        .go_meddling("apply", the_write, edit)
        .ok()
        .says(r#"data.b: "hotfix" → "same""#);
}

#[test]
fn under_yes_a_changed_file_gets_a_new_plan() {
    let Some(scene) = about_to_change() else {
        return;
    };
    let file = scene.dir().join("lodestate.yaml");
    let changed = scene.read("lodestate.yaml").replace("a: new", "a: newer");
    let save = move |_: &Cluster, _: &str| std::fs::write(file, changed).unwrap();
    scene
        .go_meddling("apply", after_the_plan, save)
        .ok()
        .snapshot("changed_file");
    assert_eq!(scene.data("text")["a"], "newer");
}

#[test]
fn yes_never_stands_for_replace() {
    let Some(scene) = about_to_change() else {
        return;
    };
    let freeze = |cluster: &Cluster, namespace: &str| {
        edit_text(cluster, namespace, &json!({"immutable": true}))
    };
    scene
        .go_meddling("apply", after_the_plan, freeze)
        .fails()
        .snapshot("unplanned_replacement");
    assert_eq!(scene.data("text")["a"], "old");
}

#[test]
fn under_yes_and_adopt_an_object_that_appears_is_shown_before_it_is_taken() {
    let Some(scene) = Scene::new(&[&map("late", "data: {a: ours}")]) else {
        return;
    };
    let appear = |cluster: &Cluster, namespace: &str| {
        cluster.create(&config_map(namespace, "late", &json!({"a": "theirs"})));
    };
    let output = scene
        .go_meddling("apply --adopt --json", after_the_plan, appear)
        .ok();
    assert!(output.stderr.contains("< adopt ConfigMap"), "{output}");
    assert_eq!(output.json()["plan"]["changes"][0]["action"], "adopt");
}

#[test]
fn a_real_value_that_leads_to_a_deletion_gets_a_new_plan() {
    let source = "source: {type: k8s.service.v1, dependsOn: [first], args: {mode: get}}";
    let named = map("named", "name: 'port-${{ source.service.port }}'");
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given("{apiVersion: v1, kind: Service, metadata: {name: source, namespace: $NS}, spec: {ports: [{port: 80}]}}");
    scene.reach(&[&map("first", ""), source, &named]);
    scene.set(&[&map("first", "data: {a: b}"), source, &named]);
    let output = scene.go_meddling("apply", after_the_plan, |cluster, namespace| {
        cluster.patch(
            "v1",
            "Service",
            namespace,
            "source",
            &json!({"spec": {"ports": [{"port": 81}]}}),
        );
    });
    output.ok().snapshot("unplanned_deletion");
    assert!(!scene.has("ConfigMap", "port-80") && scene.has("ConfigMap", "port-81"));
}

#[test]
fn no_changes_and_nothing_to_destroy_write_nothing() {
    let Some(scene) = Scene::new(&[LOGIN, VOLUME]) else {
        return;
    };
    scene
        .go_without_writing("destroy")
        .ok()
        .says("Nothing to destroy");
    scene.go("apply").ok();
    scene.go_without_writing("apply").ok().says("No changes");

    std::fs::remove_file(scene.dir().join("lodestate.lock")).unwrap();
    scene
        .go_without_writing("apply")
        .ok()
        .snapshot("no_changes_and_no_lock_file");
    scene.go("apply --repin").ok().snapshot("repin");
    assert!(scene.read("lodestate.lock").contains("lineage"));

    scene.go("destroy").ok();
    scene
        .go_without_writing("destroy")
        .ok()
        .snapshot("nothing_to_destroy_but_what_is_kept");
}
