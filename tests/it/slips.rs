//! Slips in a project that would otherwise be deployed, or have no effect, in silence.

use crate::{
    manifests::{HEAD, instance},
    offline,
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
