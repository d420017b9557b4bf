//! Slips in a project that would otherwise be deployed, or have no effect, in silence.

use crate::{
    access::edge::{edge, site},
    manifests::{HEAD, instance},
    offline,
    scene::{Scene, chart},
};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";

#[test]
fn a_reference_in_a_manifest_is_refused_unless_it_is_another_programs() {
    let project = offline(&format!(
        "{HEAD}  app: {{type: k8s.manifests.v1, args: {{sources: [app.yaml]}}}}
secrets: {{db: {{generate: password}}}}"
    ));
    let validate = |value: &str| {
        let secret = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, stringData: {{a: {value:?}}}}}"
        );
        project.write("app.yaml", &secret);
        project.run(&["validate"])
    };
    validate("pg://app:${{ secrets.db }}@db")
        .fails()
        .says("app.yaml has `${{ secrets.db }}`");
    validate("${{ secrets.other }}").ok();
    validate("steps:\n- run: echo ${{ secrets.db }}").ok();
}

#[test]
fn a_rule_of_ignore_fields_that_is_for_no_object_is_named() {
    let Some(cluster) = lodestate_testkit::control_plane() else {
        return;
    };
    let rules = "ignoreFields: [{kind: ConfgMap, paths: [/data]}, {name: setings, paths: [/data]}, {name: settings, paths: [/data]}]";
    let project = crate::project(
        cluster,
        &format!("{HEAD}{}", instance("app", rules, &[MAP])),
    );
    project
        .run(&["plan"])
        .ok()
        .says("did you mean `ConfigMap`?")
        .says("did you mean `settings`?")
        .never_says("names settings");
}

#[test]
fn an_instance_that_is_left_out_opens_no_policy_by_way_of_a_composite() {
    let given = |args: &str| {
        let project = offline(&format!(
            "{HEAD}  api: {{type: k8s.apps.workload.v1, when: false, args: {{container: {{image: a, port: 80}}}}}}
  site: {{type: team.site.v1, args: {{{args}}}}}
components: [site.yaml]"
        ));
        let composite = "type: team.site.v1
args:
  reaches: {type: array, default: null}
  port: {type: integer, default: null, minimum: 1}
  from: {type: object, additionalProperties: {type: string}, default: {app: a}}
inputs: {k8sCluster: {entity: k8s.cluster.v1}}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  app:
    type: k8s.apps.workload.v1
    args:
      container: {image: a, allowedEndpoints: '${{ args.reaches }}'}
      networkPolicy: {ingressRule: {fromSelector: '${{ args.from }}', toPort: '${{ args.port }}'}}";
        project.write("site.yaml", composite);
        project.run(&["render"])
    };
    given("").ok().never_says("Egress");
    given("reaches: '${{ api.endpoints }}'").ok().says("Egress");
    given("port: '${{ api.service.port }}'")
        .fails()
        .says("`toPort`");
    given("from: {app: '${{ api.service.host }}'}")
        .fails()
        .says("`app`");
}

#[test]
fn a_phrase_that_a_chart_has_made_of_a_secret_is_masked_whole() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.set_with_secrets(
        "words: {env: WORDS}",
        &[&chart("words: '${{ secrets.words }}'")],
    );
    scene.set_env("WORDS", "correct horse battery staple");
    scene.write_chart(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: '{{ upper .Values.words }}', b: 'x {{ trunc 12 .Values.words }}'}}"]);
    scene
        .go("plan -v")
        .ok()
        .says("x (secret)")
        .never_says("HORSE")
        .never_says("hors");
}

#[test]
fn a_guarded_path_that_is_open_under_a_wildcard_is_refused_until_a_route_names_it() {
    let Some((edge, _turn)) = edge() else { return };
    let routes = "routes: [{fqdn: '*.wide.test', insecure: true}, {fqdn: a.wide.test, path: /admin, insecure: true, basicAuth: {a: hush}}]";
    let project = edge.tenant(&site("web", routes));
    project
        .run(&["plan"])
        .fails()
        .says("/admin is guarded on a.wide.test, and would be open on the other hosts");
    let open = "routes: [{fqdn: '*.wide.test', path: /admin, insecure: true}, ";
    let on_purpose = edge.tenant(&site("web", &routes.replace("routes: [", open)));
    on_purpose.run(&["plan"]).ok();
    project.edit("a.wide.test", "'*.wide.test'");
    project.run(&["plan"]).ok().never_says("is guarded on");
}
