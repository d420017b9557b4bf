use lodestate_model::{Rehearsal, Rehearsed, Result, chart::Render, question::Documents};
use serde_json::{Value, json};

use crate::{Cluster, registry};

fn service(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"type": "LoadBalancer", "ports": [{"name": "http", "port": 80, "targetPort": 8080}]}})
}

fn deployment() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [
            {"name": "web", "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]},
            {"name": "sidecar"},
        ]}},
    }})
}

/// Runs a chart that renders to `bodies`, and whose notes are the values that it was given.
fn run_as(component: &str, bodies: Vec<Value>, more: Value) -> Result<Rehearsed> {
    let manifests: Vec<_> = bodies
        .iter()
        .map(|body| json!({"source": "web/templates/all.yaml", "body": body}))
        .collect();
    let mut rehearsal = Rehearsal::new(registry());
    rehearsal.answer_with::<Render>(move |question| {
        json!({"manifests": manifests, "notes": question["values"].to_string(), "warnings": []})
    });
    rehearsal.answer::<Documents>(
        json!([{"origin": "a.yaml", "value": {"a": {"b": 1, "c": [1], "d": 1}}}]),
    );
    let mut args = json!({"chart": {"path": "/web"}});
    args.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    rehearsal.run(
        "web",
        component,
        args,
        json!({"k8sCluster": Cluster::new("id", "test", Default::default())}),
    )
}

fn run(bodies: Vec<Value>, more: Value) -> Result<Rehearsed> {
    run_as("k8s.helm-chart.v1", bodies, more)
}

#[test]
fn the_primary_service_is_the_named_one_else_the_releases_else_the_only_one() {
    let primary = |names: &[&str], more| {
        let outputs = run(names.iter().map(|name| service(name)).collect(), more)
            .unwrap()
            .outputs;
        assert_eq!(outputs["services"].as_object().unwrap().len(), names.len());
        outputs["service"]["metadata"]["name"].clone()
    };
    assert_eq!(primary(&["a", "web"], json!({"serviceName": "a"})), "a");
    assert_eq!(primary(&["a", "web"], json!({})), "web");
    assert_eq!(primary(&["a"], json!({})), "a");
    assert_eq!(primary(&["a", "b"], json!({})), Value::Null);
    for more in [
        json!({"serviceName": "c"}),
        json!({"service": {"external": true}}),
    ] {
        let error = run(vec![service("a"), service("b")], more).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("set `serviceName` to one of `a`, `b`"),
            "{error}"
        );
    }
}

#[test]
fn an_overridden_service_keeps_the_charts_ports() {
    for (args, r#type) in [
        (json!({"external": true}), "NodePort"),
        (json!({"sessionAffinity": "None"}), "ClusterIP"),
    ] {
        let web = run(vec![service("web")], json!({"service": args})).unwrap();
        assert_eq!(web.manifest("Service", "web")["spec"]["type"], r#type);
        assert_eq!(
            web.manifest("Service", "web")["spec"]["ports"],
            service("web")["spec"]["ports"]
        );
    }
}

#[test]
fn values_are_laid_over_files_as_in_helm() {
    let web = run(
        vec![],
        json!({"valuesFiles": ["/a.yaml"], "values": {"a": {"c": [2], "d": null}}}),
    )
    .unwrap();
    assert_eq!(
        web.surface.notes.unwrap(),
        r#"{"a":{"b":1,"c":[2],"d":null}}"#
    );
}

#[test]
fn patches_merge_delete_and_replace_as_in_kustomize() {
    let target = json!({"kind": "Deployment", "name": "web"});
    let containers = json!([
        {"name": "sidecar", "$patch": "delete"},
        {"name": "web", "image": "new", "env": [{"name": "A", "$patch": "delete"}]},
    ]);
    let patches = json!([
        {"target": target, "patch": {"spec": {"template": {"spec": {"containers": containers}}}}},
        {"target": target, "patch": "- {op: add, path: /spec/replicas, value: 3}"},
        {"target": target, "patch": {"spec": {"selector": {"$patch": "replace", "matchExpressions": []}}}},
        {"patch": {"kind": "Service", "metadata": {"name": "web"}, "$patch": "delete"}},
    ]);
    let web = run(
        vec![deployment(), service("web")],
        json!({"patches": patches}),
    )
    .unwrap();
    let spec = &web.manifest("Deployment", "web")["spec"];
    let container = json!({"name": "web", "image": "new", "env": [{"name": "B", "value": "2"}]});
    assert_eq!(spec["template"]["spec"]["containers"], json!([container]));
    assert_eq!(
        (&spec["replicas"], &spec["selector"]),
        (&json!(3), &json!({"matchExpressions": []}))
    );
    assert!(web.manifest("Service", "web").is_null());
}

#[test]
fn a_patch_that_does_not_fit_is_an_error_at_that_patch() {
    let error = |name: &str, patch: Value| {
        let patches = json!([{"target": {"kind": "Deployment", "name": name}, "patch": patch}]);
        let error = run(
            vec![deployment(), service("web")],
            json!({"patches": patches}),
        )
        .unwrap_err();
        assert_eq!(error.path()[..2], ["patches", "0"]);
        error.to_string()
    };
    assert!(error("wbe", json!({})).ends_with("which has Deployment web"));
    assert!(
        error("web", json!([{"op": "remove", "path": "/spec/nothing"}])).contains("/spec/nothing")
    );
    assert!(error("web", json!([{"op": "remove", "path": "/metadata"}])).contains("would lose"));
    assert!(error("web", json!(3)).contains("a map of fields"));
}

#[test]
fn a_rendered_chart_declares_nothing() {
    let web = run_as("k8s.rendered-chart.v1", vec![service("web")], json!({})).unwrap();
    assert!(web.objects.is_empty());
    assert!(
        web.outputs["manifest"]
            .as_str()
            .unwrap()
            .starts_with("---\n# Source: web/templates/all.yaml\n")
    );
}

#[test]
fn workloads_get_their_service_a_terminal_and_the_policies() {
    let mut selecting = service("web");
    selecting["spec"]["selector"] = json!({"app": "web"});
    let mut hook = deployment();
    hook["metadata"] = json!({"name": "hook", "annotations": {"helm.sh/hook": "pre-install"}});
    let more = json!({
        "terminal": {"shell": "zsh"},
        "networkPolicy": {"isolateIngress": true},
        "networkPolicies": [{"selector": {"role": "db"}, "isolateEgress": true}],
    });
    let web = run(vec![service("other"), selecting, deployment(), hook], more).unwrap();
    assert_eq!(web.outputs["workloads"].as_object().unwrap().len(), 1);
    assert_eq!(
        web.outputs["workloads"]["web"]["service"]["metadata"]["name"],
        "web"
    );
    assert_eq!(json!(web.surface.terminals)[0]["shell"], "zsh");
    let selector =
        |name| &web.manifest("NetworkPolicy", name)["spec"]["podSelector"]["matchLabels"];
    assert_eq!(selector("web-deployment-policy-1"), &json!({"app": "web"}));
    assert_eq!(selector("web-policy-2"), &json!({"role": "db"}));
}
