//! `lodestate test`.

use std::fs;

use super::composite;
use crate::{manifests::HEAD, offline, scene::map};

const SNAPSHOT: &str = "snapshots/team.thing.v1.plain.snap";

#[test]
fn a_composite_is_compared_with_its_snapshot() {
    let project = offline("");
    fs::remove_file(project.dir().join("lodestate.yaml")).unwrap();
    let define = |tests: &str| {
        let settings = map("settings", "data: {word: '${{ args.given }}'}");
        project.write("thing.yaml", &composite(tests, &[&settings]))
    };
    define("");
    project
        .run(&["test"])
        .fails()
        .says("no composite here has `tests`");
    define("tests: {plain: {args: {given: one}}, defaults: }");
    project
        .run(&["test"])
        .fails()
        .says("is missing; --update writes it");
    project.run(&["test", "--update"]).ok().says("2 updated");
    let snapshot = project.read(SNAPSHOT);
    assert!(snapshot.contains("name: plain-settings") && snapshot.contains("word: one"));
    project.write(
        SNAPSHOT,
        &format!("\u{feff}{}", snapshot.replace('\n', "\r\n")),
    );
    project.run(&["test", "thing.yaml"]).ok().says("2 passed");

    define("tests: {plain: {args: {given: two}}, defaults: }");
    let failed = project.run(&["test", "--json"]).fails();
    failed.says("-  word: one").says("+  word: two");
    assert_eq!(failed.json()["tests"][1]["outcome"], "passed");
    define("tests: {plain: {args: {given: one}}}\noutputs: {added: 1}");
    project.run(&["test"]).fails().says("+# output added");
    define("tests: {plain: {args: {givn: two}}}");
    let refused = project.run(&["test", "--update"]).fails();
    refused.says("did you mean `given`").says("thing.yaml:5");
    assert!(project.read(SNAPSHOT).contains("word: one"));

    define("tests: {defaults: }");
    let inner = "it: {type: team.thing.v1, inputs: {k8sCluster: inputs.k8sCluster}}";
    project.write(
        "other.yaml",
        &composite("tests: {nested: }", &[inner]).replacen("team.thing", "team.other", 1),
    );
    project
        .run(&["test", "other.yaml", "--update"])
        .ok()
        .says("1 test: 1 updated");

    // One that is broken must not pass for want of its tests.
    define("tests: {defaults: }");
    project.write(
        "other.yaml",
        "type: team.other.v1\ninstances: {a: {type: k8s.nothing.v1}}",
    );
    project.run(&["test"]).fails().says("k8s.nothing.v1");
    project.write("other.yaml", "type: team.other.v1\ninstances: [");
    project.run(&["test"]).fails().says("other.yaml");
}

#[test]
fn a_snapshot_is_the_same_on_every_machine_and_holds_no_secret() {
    let head = "components: [thing.yaml]\nvars: {tag: '7'}\nsecrets: {key: {env: KEY}}\n";
    let project = offline(&format!("{head}{HEAD}  broken: {{type: k8s.nothing.v1}}\n"));
    let fields = "secrets: {own: {generate: hex}}
tests:
  plain:
    inputs: {database: mock, cache: valkey, edge: mock}
    instances: {valkey: {type: k8s.apps.valkey.v1}}";
    let instances = [
        "postgres: {type: k8s.apps.postgresql.v1}",
        "role: {type: postgresql.database.v1, inputs: {connection: inputs.database}}",
        "app: {type: k8s.apps.workload.v1, inputs: {accessPoint: inputs.edge, registries: inputs.registry}, args: {
          route: {fqdn: a.test, allowFrom: [192.0.2.0/24]}, container: {image: 'app:${{ vars.tag }}', port: 80,
          allowedEndpoints: ['${{ inputs.database }}', '${{ inputs.service }}'],
          environment: {A: '${{ secrets.key }}', B: '${{ secrets.own }}', C: '${{ postgres.connection.url }}',
            D: '${{ inputs.cache.url }}', E: '${{ role.connection.host }}'}}}}",
    ];
    let inputs = "inputs: {database: {entity: postgresql.connection.v1, required: false}, cache: {entity: valkey.connection.v1},
  edge: {entity: common.access-point.v1}, service: {entity: k8s.service.v1}, registry: {entity: k8s.registry.v1}, k8sCluster";
    let definition = composite(fields, &instances).replacen("inputs: {k8sCluster", inputs, 1);
    project.write("thing.yaml", &definition);
    project.set_env("KEY", "hush-one");
    project.run(&["test", "--update"]).ok();
    let snapshot = project.read(SNAPSHOT);
    for text in ["image: app:7", "kind: HTTPRoute", "(known after apply)"] {
        assert!(snapshot.contains(text), "{text}: {snapshot}");
    }
    assert!(!snapshot.contains("hush") && !snapshot.contains("# valkey"));
    project.set_env("KEY", "hush-two");
    project.run(&["test"]).ok();
    project
        .run(&["test", "thing.yaml"])
        .fails()
        .says("cannot read the project's `vars`");
}

#[test]
fn a_change_inside_a_secret_fails_the_test() {
    let head = "components: [thing.yaml]\nsecrets: {one: {env: ONE}, two: {env: TWO}}\n";
    let project = offline(&format!("{head}{HEAD}"));
    let define = |url: &str| {
        let app = format!(
            "app: {{type: k8s.apps.workload.v1, args: {{container: {{image: app, environment: {{URL: '{url}'}}}}}}}}"
        );
        let fields = "secrets: {own: {generate: hex}, other: {generate: hex}}\ntests: {plain: }";
        project.write("thing.yaml", &composite(fields, &[&app]));
    };
    for url in [
        "db://${{ secrets.one }}@host/orders",
        "db://${{ secrets.one }}@host/billing",
        "db://${{ secrets.two }}@host/billing",
        "db://${{ secrets.own }}@host/billing",
        "db://${{ secrets.other }}@host/billing",
        "db://${{ secrets.other }}@host/orders",
    ] {
        define(url);
        project.run(&["test"]).fails();
        project.run(&["test", "--update"]).ok();
        project.run(&["test"]).ok();
        assert!(!project.read(SNAPSHOT).contains("db://"));
    }
}
