use std::time::Duration;

use super::*;

#[test]
fn instances_come_after_what_they_need() {
    let project = sound(load_one(&with_cluster(
        r#"
  web: {type: test.app.v1, dependsOn: job, args: {values: "${{ secrets.token }} ${{ api.service.host }}"}}
  job: {type: test.app.v1}
  api: {type: test.app.v1}
secrets: {token: {generate: hex, length: 16}, unused: {env: X}}"#,
    )));
    assert_eq!(names(&project), ["cluster", "job", "api", "web"]);
    assert_eq!(project.instances[3].dependencies, [0, 1, 2]);
    assert_eq!(project.instances[3].secrets, ["token"]);
    assert_eq!(
        (project.state.cluster, project.state.namespace.as_str()),
        (Some(0), "lodestate")
    );
}

#[test]
fn an_input_takes_the_closest_output_and_flattens_lists() {
    let project = sound(load_one(&with_cluster(
        "
  api: {type: test.app.v1}
  twin: {type: test.app.v1}
  quiet: {type: test.app.v1}
  web: {type: test.app.v1, inputs: {peers: [cluster, twin, api.service, quiet.service], database: api}}",
    )));
    let endpoint = |host, port| json!({"host": host, "port": port});
    assert_eq!(
        call(&project, "web").inputs,
        json!({
            "k8sCluster": {"name": "cluster"},
            "peers": [{"host": "node"}, endpoint("twin", 80), endpoint("twin", 81), endpoint("api", 80)],
            "database": endpoint("api", 80),
        })
    );
    assert_eq!(
        call(&project, "api").inputs,
        json!({"k8sCluster": {"name": "cluster"}, "peers": []})
    );
}

#[test]
fn a_default_skips_what_its_source_needs_and_null_opts_out() {
    let project = sound(load_one(
        "
name: shop
defaults: {database: db, k8sCluster: patched}
instances:
  web: {type: test.app.v1}
  alone: {type: test.app.v1, inputs: {database: null}}
  db: {type: test.app.v1, dependsOn: [early]}
  early: {type: test.app.v1}
  patched: {type: test.patch.v1, inputs: {k8sCluster: cluster}}
  cluster: {type: k8s.existing-cluster.v1}",
    ));
    let has_database = |name| call(&project, name).inputs.get("database").is_some();
    assert_eq!(
        ["web", "alone", "db", "early"].map(has_database),
        [true, false, false, false]
    );
    assert_eq!(
        call(&project, "early").inputs["k8sCluster"]["name"],
        "patched"
    );
}

#[test]
fn settings_are_read() {
    let project = sound(load_one(&with_cluster(
        "
  web:
    type: test.app.v1
    timeout: 1h30m
    failAfter: 90s
    wait: no
    protect: true
    renamedFrom: site
    ignoreFields: [{kind: Deployment, paths: [/spec/replicas]}]",
    )));
    let settings = &project.instances[1].settings;
    assert_eq!(
        (settings.timeout, settings.fail_after),
        (
            Some(Duration::from_secs(5400)),
            Some(Duration::from_secs(90))
        )
    );
    assert!(settings.no_wait && settings.protect);
    assert_eq!(settings.renamed_from.as_deref(), Some("site"));
    assert_eq!(settings.ignore_fields[0].paths, ["/spec/replicas"]);
}

#[test]
fn what_is_sound_survives_errors_elsewhere() {
    let loaded = load_one(
        r#"
name: shop
defaults: {k8sCluster: cluster}
instances:
  gone: {type: test.gone.v1, inputs: {x: cluster}}
  bad: {type: test.app.v1, args: {replicas: many}}
  after: {type: test.app.v1, inputs: {peers: bad}}
  cluster: {type: k8s.existing-cluster.v1}
  good: {type: test.app.v1}"#,
    );
    assert_eq!(loaded.diagnostics.0.len(), 2);
    let project = loaded.project.unwrap();
    assert_eq!(
        (names(&project), project.state.cluster),
        (vec!["cluster", "good"], Some(0))
    );
    assert_eq!(
        call(&project, "good").inputs["k8sCluster"]["name"],
        "cluster"
    );
    assert_eq!(loaded.outline.instances.len(), 5);
    assert!(
        loaded
            .outline
            .edges()
            .iter()
            .any(|edge| edge.from == "cluster" && edge.to == "gone")
    );
}

#[test]
fn there_is_no_project_while_it_is_in_doubt_where_the_state_lives() {
    let cluster = "type: k8s.existing-cluster.v1";
    for rest in [
        format!("instances: {{c: {{{cluster}, arg: {{context: prod}}}}}}"),
        format!("instances: {{c: {{{cluster}, args: {{context: a, context: b}}}}}}"),
        format!("instances: {{c: {{{cluster}, args: {{context: '${{{{ vars.x }}}}'}}}}}}"),
        format!("instances: {{c: {{{cluster}}}, d: {{{cluster}}}}}"),
        format!("instances: {{c: {{{cluster}}}}}\nstate: {{namespce: x}}"),
        format!("instances: {{c: {{{cluster}}}}}\nstat: {{namespace: x}}"),
        format!("instances: {{c: {{{cluster}}}}}\nstate: {{namespace: x}}\nstate: {{}}"),
        format!("instances: {{c: {{{cluster}}}}}\nstate: x"),
        format!("instances: {{c: {{{cluster}}}}}\ninclude: missing.yaml"),
        format!("instances: {{c: {{{cluster}}}}}\nname: other"),
        "instances: {c: {type: k8s.existing-clustr.v1}}".to_owned(),
    ] {
        let loaded = load_one(&format!("name: shop\n{rest}"));
        assert!(
            loaded.project.is_none() && !loaded.diagnostics.is_empty(),
            "{rest}"
        );
    }
    let two = format!(
        "name: shop\nstate: {{cluster: d}}\ninstances: {{c: {{{cluster}}}, d: {{{cluster}}}}}"
    );
    assert_eq!(sound(load_one(&two)).state.cluster, Some(1));
}

#[test]
fn the_outline_has_every_sort_of_edge() {
    let loaded = load_one(&with_cluster(
        r#"
  api: {type: test.app.v1, inputs: {k8sCluster: cluster}}
  web: {type: test.app.v1, dependsOn: [api], args: {values: ["${{ api.service.host }}", "${{ api.service.port }}"]}}"#,
    ));
    assert_eq!(
        json!(loaded.outline.edges()),
        json!([
            {"from": "cluster", "output": "k8sCluster", "to": "api", "input": "k8sCluster", "sort": "input"},
            {"from": "cluster", "output": "k8sCluster", "to": "web", "input": "k8sCluster", "sort": "default"},
            {"from": "api", "output": "service", "to": "web", "input": null, "sort": "reference"},
            {"from": "api", "output": null, "to": "web", "input": null, "sort": "dependsOn"},
        ])
    );
}

#[test]
fn a_file_that_is_included_twice_or_in_a_circle_is_read_once() {
    let main = with_cluster("\ninclude: [parts, parts/a.yaml]");
    let a = "include: [../lodestate.yaml, ./b.yml]\ninstances: {a: {type: test.app.v1}}";
    let files = [
        ("lodestate.yaml", main.as_str()),
        ("parts/a.yaml", a),
        ("parts/b.yml", "vars: {}"),
        ("parts/x.md", ":"),
    ];
    let loaded = load_with(&files, None, &[]);
    assert_eq!(loaded.outline.files.len(), 3);
    assert_eq!(names(&sound(loaded)), ["cluster", "a"]);
}

#[test]
fn an_output_is_used_if_an_input_or_a_reference_leads_into_it() {
    let project = sound(load_one(&with_cluster(
        r#"
  api: {type: test.app.v1}
  job: {type: test.app.v1}
  web: {type: test.app.v1, dependsOn: job, args: {values: "at ${{ api.service.host }}"}}"#,
    )));
    let used: Vec<Vec<_>> = project
        .used_outputs()
        .into_iter()
        .map(Vec::from_iter)
        .collect();
    assert_eq!(names(&project), ["cluster", "api", "job", "web"]);
    assert_eq!(used, [vec!["k8sCluster"], vec!["service"], vec![], vec![]]);
}
