use insta::assert_snapshot;

use super::*;
use crate::Error;

#[test]
fn all_errors_in_args_come_at_once() {
    let text = with_cluster(
        r#"
  web:
    type: test.app.v1
    args:
      kind: Statefulset
      replicas: ${{ vars.count }}
      public: maybe
      device: {type: plugin, resorce: tun}
      container:
        port: 70000
        command: sleep 5
        readinesProbe: {}
        livenessProbe: {httpGet: {prot: 80}}
        resources: {limits: {memory: 512MB}}
        environment:
          A: {secret: keys}
          B:
  route: {type: test.route.v1, inputs: {service: web}}
vars: {count: 1.5}"#,
    );
    assert_snapshot!(load_one(&text).diagnostics);
}

#[test]
fn references_are_checked_before_anything_runs() {
    let text = with_cluster(
        r#"
  api: {type: test.app.v1}
  web:
    type: test.app.v1
    args:
      replicas: ${{ api.service.host }}
      container: {allowedEndpoints: "${{ cluster.k8sCluster }}"}
      values:
        - http://${{ apo.service.host }}:${{ api.service.prot }}
        - ${{ api.servce }}
        - ${{ api.endpoints.host }}
        - at ${{ api.service }}
        - ${{ vars.domian }} ${{ vars.size }} ${{ secret.token }}
        - ${{ vars.domain | upper }}
        - ${{ env.HOME }} ${{ args.x }}
vars: {domain: shop.test, a: "${{ vars.b }}", b: "${{ vars.a }}", c: "${{ api.service }}"}
environments: {prod: {vars: {size: 1}}}"#,
    );
    assert_snapshot!(load_with(&[("lodestate.yaml", &text)], None, &[("doman", "x")]).diagnostics);
}

#[test]
fn wiring_errors_list_the_candidates() {
    let text = r#"name: shop
defaults: {k8sCluster: patched, databse: a}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  patched: {type: test.patch.v1}
  a: {type: test.app.v1, dependsOn: b}
  b: {type: test.app.v1, inputs: {peers: c}}
  c: {type: test.app.v1, args: {values: "${{ a.labels }}"}}
  d: {type: test.app.v1, inputs: {database: [cluster, patched], peer: cluster}}
  one: {type: test.route.v1, inputs: {service: cluster}, args: {fqdn: a}}
  two: {type: test.route.v1, inputs: {service: one}, args: {fqdn: a}}
  three: {type: test.route.v1, inputs: {service: d.endpoints}, args: {fqdn: a}}
  four: {type: test.route.v1, dependsOn: [tree], args: {fqdn: a}}"#;
    assert_snapshot!(load_one(text).diagnostics);
}

#[test]
fn mistakes_in_the_layout_are_named() {
    let text = "name: My Shop
namespace: shop_1
enviroments: {}
instances:
  vars: {type: k8s.existing-cluster.v1}
  other: {type: k8s.existing-cluster.v1, timeout: 5, ignoreFields: [{paths: [spec.replicas]}]}
  web: {type: test.ap.v1, renamedFrom: other}
  api: {args: {}}
  api: {typ: test.app.v1}";
    assert_snapshot!(load_one(text).diagnostics);
    let unknown = load_with(
        &[("lodestate.yaml", "name: a\nenvironments: {prod: {}}")],
        Some("prd"),
        &[],
    );
    assert_eq!(
        unknown.diagnostics.0[0].to_string(),
        "the project has no environment `prd`; did you mean `prod`?"
    );
    assert_eq!(
        messages(&load_one("apiVersion: v1\nkind: Pod")),
        ["this is not a project file"]
    );
    assert!(
        load_one("name: a\nvars: {a: ${{ vars.b }}}")
            .diagnostics
            .to_string()
            .contains("needs quotes")
    );
}

#[test]
fn no_excerpt_shows_a_credential() {
    let text = r#"name: shop
vars: {config: hunter2}
secrets: {a: hunter2, b: {value: hunter2}, c: {generate: pasword}, d: {env: A, file: b}, e: !hunter2 x}
state: {cluster: a}
instances:
  a: {type: k8s.existing-cluster.v1, args: {kubeconfig: hunter2, contxt: x}}
  b: {type: k8s.existing-cluster.v1, args: {kubeconfg: hunter2}}
  c: {type: k8s.existing-cluster.v1, args: {kubeconfig: "${{ vars.config }}", context: ["${{ vars.config }}"]}}"#;
    let loaded = load_one(text);
    let shown = format!("{}{}", loaded.diagnostics, json!(loaded.diagnostics));
    assert!(!shown.contains("hunter2"), "{shown}");
    assert_snapshot!(loaded.diagnostics);
}

#[test]
fn what_only_a_run_shows_is_reported_at_its_line() {
    let project = sound(load_one(&with_cluster(
        r#"
  quiet: {type: test.app.v1}
  twin: {type: test.app.v1}
  route: {type: test.route.v1, inputs: {service: quiet}, args: {fqdn: "${{ quiet.service.host }}"}}
  web:
    type: test.app.v1
    inputs: {database: twin}
    args:
      replicas: ${{ secrets.token }}
      container:
        ports: [{name: a}, {name: b}]
        environment:
          a.b: ${{ twin.labels.ab }}
          C: ${{ twin.endpoints[2].host }}
secrets: {token: {env: TOKEN}}"#,
    )));
    let mut all: Vec<_> = ["route", "web"]
        .iter()
        .flat_map(|name| try_call(&project, name).unwrap_err().0)
        .collect();
    for path in [
        "container.ports.1.protocol",
        "container.environment.a.b",
        "inputs.database",
        "values",
    ] {
        all.push(project.locate(
            index(&project, "web"),
            &Error::new(format!("about {path}")).at(path),
        ));
    }
    all.push(project.locate_secret("token", "TOKEN is not set".into()));
    assert_snapshot!(Diagnostics(all));
}

#[test]
fn what_would_be_passed_over_in_silence_is_refused() {
    let project = |environment: &str, value: &str| {
        with_cluster(&format!(
            "
  web: {{type: test.app.v1, args: {{values: '{value}'}}}}
vars: {{replicas: 1, db: a, hosts: [a]}}
secrets: {{stripe: {{env: TEST_KEY}}}}
environments: {{prod: {environment}}}"
        ))
    };
    let says = |text: String, vars: &[(&str, &str)]| {
        load_with(&[("lodestate.yaml", &text)], None, vars)
            .diagnostics
            .to_string()
    };
    for (environment, value, vars, expected) in [
        (
            "{vars: {replcas: 3}}",
            "a",
            &[][..],
            "did you mean `replicas`?",
        ),
        (
            "{secrets: {strpe: {env: LIVE_KEY}}}",
            "a",
            &[],
            "did you mean `stripe`?",
        ),
        ("{}", "a", &[("hosts", "")], "write `[]` or `{}`"),
        ("{}", "${var.db}", &[], "write `${{ vars.db }}`"),
    ] {
        let said = says(project(environment, value), vars);
        assert!(said.contains(expected), "{said}");
    }
    let harmless = project(
        "{vars: {db2: b, region: eu, replicas: 2, replica: c}}",
        "${var.other}",
    );
    assert_eq!(says(harmless, &[("hosts", "[]")]), "");
}
