//! A var arrives as it was meant, and one that was given is not forgotten.

use lodestate_testkit::snapshot_runs;
use serde_json::json;

use crate::{
    offline,
    scene::{Scene, chart, manifests, map},
};

fn tagged(scene: &Scene, head: &str) {
    scene.set_with_head(head, &[&map("app", "data: {tag: '${{ vars.tag }}'}")]);
}

fn tag(scene: &Scene) -> String {
    scene.data("app")["tag"].as_str().unwrap().to_owned()
}

#[test]
fn a_var_without_a_schema_is_typed_as_by_helm_set() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(
        &[r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: app},
        data: {a: '{{ kindOf .Values.a }} {{ .Values.a }}'}}"#],
    );
    let inline =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: inline}, data: {a: '${{ vars.a }}'}}";
    scene.set_with_head(
        "vars: {a: x}",
        &[
            &chart("a: '${{ vars.a }}'"),
            &manifests("inline", &[inline]),
        ],
    );
    let cases = [
        ("1.10", "string"),
        ("007", "string"),
        ("12345e6", "string"),
        ("NO", "string"),
        ("1234567", "int64"),
        ("false", "bool"),
    ];
    for (value, kind) in cases {
        scene.go(&format!("apply --var a={value}")).ok();
        assert_eq!(scene.data("app")["a"], format!("{kind} {value}"));
        assert_eq!(scene.data("inline")["a"], value);
    }

    scene.write(
        "chart/values.schema.json",
        &json!({"properties": {"a": {"type": "number"}}}).to_string(),
    );
    scene.go("apply --var a=0.5").ok();
    assert_eq!(scene.data("app")["a"], "float64 0.5");
}

#[test]
fn an_omitted_var_is_refused_if_it_matters() {
    let Some(scene) = Scene::new(&[]) else { return };
    tagged(&scene, "vars: {tag: dev, unused: a}");
    scene.go("apply --var tag=v2 --var unused=b").ok();
    let refused = scene.go_without_writing("apply").fails();
    snapshot_runs("omitted", &[refused]);
    scene.go("plan --detailed-exitcode --var tag=v2").ok();

    scene.go("apply --reset-vars").ok();
    assert_eq!(tag(&scene), "dev");
    scene.assert_no_changes();

    scene.go("apply --var tag=v3").ok();
    tagged(&scene, "vars: {tag: v4, unused: a}");
    scene.go("apply").ok();
    assert_eq!(tag(&scene), "v4");
}

#[test]
fn a_kept_var_is_reused_until_the_file_has_another_value() {
    let Some(scene) = Scene::new(&[]) else { return };
    tagged(&scene, "vars: {tag: dev}\nkeepVars: [tag]");
    scene.go("apply --var tag=1.10").ok();
    scene.assert_no_changes();
    scene.edit("data: {", "data: {more: x, ");
    scene.go("apply").ok();
    assert_eq!(tag(&scene), "1.10");
    scene.edit("tag: dev", "base: dev, tag: '${{ vars.base }}'");
    scene.assert_no_changes();
    scene.edit("base: dev", "base: v9");
    scene.go("apply").ok();
    assert_eq!(tag(&scene), "v9");
}

#[test]
fn commands_that_deploy_nothing_use_the_recorded_vars() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.set_with_head(
        "vars: {name: dev}",
        &[&map("app", "name: '${{ vars.name }}'")],
    );
    scene.go("apply --var name=given").ok();
    scene.go("status").ok();
    scene.go("output app").ok().says("given");
    scene.go("destroy").ok();
    assert!(!scene.has("ConfigMap", "given") && !scene.has_state());
}

#[test]
fn a_near_miss_or_a_wrong_unit_is_an_error() {
    let project = |args: &str| {
        offline(&format!(
            "name: app
namespace: app
vars: {{a: x}}
secrets: {{db: {{generate: password}}}}
defaults: {{k8sCluster: cluster}}
instances:
  cluster: {{type: k8s.existing-cluster.v1}}
  web: {{type: k8s.apps.workload.v1, args: {{container: {{image: web, {args}}}}}}}"
        ))
    };
    let wrong = [
        "args: ['${secrets.db}']",
        "args: ['a={{ vars.a }}']",
        "args: ['{{- .vars.a -}}']",
        "resources: {limits: {memory: 512m}}",
    ];
    snapshot_runs(
        "near_misses",
        &wrong.map(|args| project(args).run(&["validate"]).fails()),
    );
    project(r"args: ['$${secrets.db} \{{ vars.a }} ${HOME} {{ vars.other }}']")
        .run(&["render"])
        .ok()
        .says("${secrets.db} {{ vars.a }} ${HOME} {{ vars.other }}")
        .never_says("$$");
}

#[test]
fn a_composites_rule_is_checked_for_a_secret_once_it_is_known() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write(
        "parts/login.yaml",
        "type: team.login.v1
args: {word: {type: string, minLength: 12}}
inputs: {k8sCluster: {entity: k8s.cluster.v1}}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  secret: {type: k8s.secret.v1, args: {stringData: {word: '${{ args.word }}'}}}",
    );
    let login = "login: {type: team.login.v1, args: {word: '${{ secrets.word }}'}}";
    scene.set_with_secrets("word: {env: WORD}", &[login]);
    scene.edit("instances:", "components: [parts]\ninstances:");
    scene.set_env("WORD", "Short7word");
    scene
        .go_without_writing("apply")
        .fails()
        .says("12")
        .never_says("Short7word");
    scene.set_env("WORD", "long-enough-by-now");
    scene.go("apply").ok();
}

#[test]
fn a_var_that_goes_into_a_secret_shows_nowhere_also_as_part_of_a_map() {
    let Some(scene) = Scene::new(&[]) else { return };
    let secret = "keys: {type: k8s.secret.v1, args: {stringData: '${{ vars.all }}'}}";
    scene.set_with_head("vars: {all: {a: b}}", &[secret]);
    scene
        .run(&["apply", "--yes", "--var", "all={shop: hunter22}"])
        .ok();
    scene
        .go("plan")
        .fails()
        .says("--var all=")
        .never_says("hunter22");
    assert!(!scene.state()["inventory"].to_string().contains("hunter22"));
}

#[test]
fn an_empty_tag_is_an_error() {
    let Some(scene) = Scene::new(&[]) else { return };
    let web = crate::scene::workload("web", "container: {image: 'web:${{ vars.tag }}'}");
    scene.set_with_head("vars: {tag: dev}", &[&web]);
    scene
        .go("apply --var tag=")
        .fails()
        .says("has an empty tag");
}

#[test]
fn a_renamed_var_does_not_go_back_to_the_files_value() {
    let Some(scene) = Scene::new(&[]) else { return };
    tagged(&scene, "vars: {tag: dev, gone: a, other: a}");
    scene.go("apply --var tag=v2 --var gone=b").ok();
    let app = map("app", "data: {tag: '${{ vars.version }}', more: x}");
    scene.set_with_head("vars: {version: dev, other: a}", &[&app]);
    let refused = scene.go_without_writing("apply").fails();
    refused.says("--var tag=v2 (now `version`");
    scene.go("apply --var version=v2").ok();
    assert_eq!(tag(&scene), "v2");
}

#[test]
fn a_forgotten_var_that_places_the_state_is_noticed_without_a_lock_file() {
    let Some(scene) = Scene::new(&[]) else { return };
    let head = "vars: {home: $NS-dev}\nstate: {namespace: '${{ vars.home }}'}";
    scene.set_with_head(head, &[&map("app", "")]);
    let given = scene.expand("--var home=$NS-prod");
    scene.go(&format!("apply {given}")).ok();
    std::fs::remove_file(scene.dir().join("lodestate.lock")).unwrap();
    for command in ["plan", "destroy", "status"] {
        scene.go_without_writing(command).fails().says(&given);
    }
    scene.go(&scene.expand("destroy --var home=$NS-dev")).ok();
    assert!(scene.has("ConfigMap", "app"));
    scene.go(&format!("destroy {given}")).ok();
    assert!(!scene.has("ConfigMap", "app"));
}

#[test]
fn a_composites_rule_is_checked_for_an_output_once_it_is_known() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write(
        "parts/peer.yaml",
        "type: team.peer.v1
args: {address: {type: string, pattern: '^fd'}}
inputs: {k8sCluster: {entity: k8s.cluster.v1}}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  peer: {type: k8s.config-map.v1, args: {name: peer, data: {address: '${{ args.address }}'}}}",
    );
    let service = "db: {type: k8s.service.v1, args: {port: {port: 80}}}";
    let peer = "peer: {type: team.peer.v1, args: {address: '${{ db.endpoints[1].host }}'}}";
    scene.set_with_head("components: [parts]", &[service, peer]);
    scene.go("plan").ok();
    scene.go("apply").fails().says("^fd");
    assert!(scene.has("Service", "db") && !scene.has("ConfigMap", "peer"));
}
