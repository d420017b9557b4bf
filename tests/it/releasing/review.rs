//! Plans for a pull request: `--read-only` and `--format markdown`.

use lodestate_testkit::{Output, Proxy, eventually};
use serde_json::{Value, json};

use super::paged;
use crate::scene::{LOGIN, SET, Scene, VOLUME, WIDGETS, manifests, map, workload};

/// What a plan would do, without its notes.
fn changes(plan: &Output) -> Vec<Value> {
    let all = plan.json()["changes"].take();
    let essence = |it: &Value| json!([it["action"], it["object"], it["fields"]]);
    all.as_array().unwrap().iter().map(essence).collect()
}

#[test]
fn a_read_only_plan_needs_only_get_and_list_and_agrees_with_the_dry_run() {
    let web = workload(
        "web",
        "storage: {/data: 1024Mi}, files: {/etc/a: first}, networkPolicy: {ingressRule: {fromAll: true}},
         container: {image: 'web:1', port: 80, resources: {limits: {cpu: 1000m}},
           environment: {EMPTY: '', GOES: x, A: '${{ secrets.password }}', POD: {valueFrom: {fieldRef: {fieldPath: metadata.name}}}}}",
    );
    let role =
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web},
        roleRef: {kind: Role, name: web}, subjects: [{kind: User, name: web}]}";
    let raw = manifests("raw", &[SET, role]);
    let old = map("old", "data: {}");
    let Some(scene) = Scene::bare(&[&web, &raw, LOGIN, VOLUME, &old]) else {
        return;
    };
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    let proxy = Proxy::new(&scene.cluster.account("", &rules));
    let reading = format!("--read-only --kubeconfig {}", proxy.kubeconfig().display());
    let agrees = || {
        let plan = scene.go(&format!("plan --json {reading}")).ok();
        let expected = changes(&scene.go("plan --json").ok());
        assert_eq!(changes(&plan), expected);
        expected.len()
    };
    scene.go(&format!("plan {reading}")).ok().says("read-only");
    scene.go("apply").ok();
    assert_eq!(agrees(), 0);

    scene.edit("web:1", "web:2");
    scene.edit("GOES: x", "COMES: y");
    scene.edit("first", "second");
    scene.edit(&old, "");
    assert!(agrees() >= 3);
    assert!(proxy.requests().iter().all(|it| it.method == "GET"));

    // The server will change its pull policy too, which the plan cannot show.
    scene.edit("image: db", "image: 'db:2'");
    scene.go(&format!("plan {reading} --out plan")).ok();
    scene.go("apply plan").ok();
    scene.assert_no_changes();
}

#[test]
fn a_read_only_plan_takes_a_custom_resources_defaults_from_its_schema() {
    let rule = "{type: object, properties: {type: {type: string, default: PathPrefix}, allow: {type: array, items: {type: string}}}}";
    let schema = format!("{{type: object, properties: {{rules: {{type: array, items: {rule}}}}}}}");
    let kinds = WIDGETS.replace("{type: object}", &schema);
    let widget = "{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: one}, rules: [{type: Exact}, {}]}";
    let Some(scene) = Scene::new(&[&manifests("raw", &[&kinds, widget])]) else {
        return;
    };
    scene.go("apply").ok();
    scene.edit("{type: Exact}", "{allow: []}");
    let expected = changes(&scene.go("plan --json"));
    eventually("the server's schema", || {
        changes(&scene.go("plan --json --read-only")) == expected
    });
    assert_eq!(expected.len(), 1);
}

#[test]
fn a_read_only_plan_refuses_what_the_server_is_known_to_refuse() {
    let Some(scene) = Scene::new(&[&manifests("raw", &[SET])]) else {
        return;
    };
    scene.go("apply").ok();
    scene.edit("serviceName: db", "serviceName: other");
    scene.go("plan --read-only").code(1).says("--replace");
    scene.edit("serviceName: other", "serviceName: db, replcias: 2");
    scene.go("plan --read-only").code(1).says("replcias");
}

#[test]
fn without_the_right_to_write_a_plain_plan_names_the_way_on() {
    let Some(scene) = paged(&[]) else { return };
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    scene.use_kubeconfig(scene.cluster.account("", &rules).kubeconfig());
    scene.go("plan").code(1).says("--read-only");
}

#[test]
fn markdown_has_a_summary_and_folded_diffs_and_keeps_text_as_text() {
    let old = map("old", "data: {}");
    let Some(scene) = paged(&[&old, LOGIN]) else {
        return;
    };
    scene.go("apply").ok();
    scene
        .go("plan --format markdown")
        .ok()
        .says("**No changes:**");
    let new = map("new", r#"data: {text: "```\n</details>\n@team ![x](y)"}"#);
    scene.edit(&old, &new);
    scene.edit("{password: '", "{password: 'x");
    scene
        .go("plan --format markdown --var word=<b>two</b>")
        .ok()
        .snapshot("markdown");
}

#[test]
fn markdown_of_any_plan_fits_a_comment_and_still_names_what_is_deleted() {
    let Some(scene) = Scene::new(&[&map("precious", "data: {}")]) else {
        return;
    };
    scene.go("apply").ok();
    let long = "é`".repeat(20_000);
    let large = (0..5).map(|it| map(&format!("large{it}"), &format!("data: {{a: '{long}'}}")));
    let many = (0..700).map(|it| map(&format!("small{it}"), "data: {a: b}"));
    let all = Vec::from_iter(large.chain(many));
    scene.set(&Vec::from_iter(all.iter().map(String::as_str)));
    let plan = scene
        .go("plan --format markdown --verbose --read-only")
        .ok()
        .says("705 to create")
        .says("- delete ConfigMap")
        .says("left out");
    let page = &plan.stdout;
    assert!(page.len() <= 60_000, "{}", page.len());
    assert_eq!(
        page.matches("<details>").count(),
        page.matches("</details>").count()
    );
}
