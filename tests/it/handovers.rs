//! Objects swap or hand over what only one of them may have, and get along with the objects that controllers make.

use lodestate_testkit::{Action, Cluster, Proxy, eventually};
use serde_json::{Value, json};

use crate::{
    manifests::{HEAD, instance},
    scene::{Scene, manifests},
};

#[test]
fn services_swap_and_pass_on_node_ports() {
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    let project = crate::project(&cluster, HEAD);
    let set = |ports: &[(&str, u16)]| {
        let service = |(name, port): &(&str, u16)| {
            format!(
                "  {name}: {{type: k8s.service.v1, args: {{type: NodePort, port: {{port: 80, nodePort: {port}}}}}}}\n"
            )
        };
        project.set_yaml(&format!(
            "{HEAD}{}",
            String::from_iter(ports.iter().map(service))
        ));
    };
    for ports in [
        &[("a", 30000), ("b", 32767), ("c", 30002)][..],
        &[("a", 32767), ("b", 30002), ("c", 30000)],
        &[("a", 30003), ("b", 32767), ("d", 30000)],
    ] {
        set(ports);
        project.apply().never_says("new plan");
        project.assert_no_changes();
        for (name, port) in ports {
            let service = cluster
                .get("v1", "Service", &project.namespace, name)
                .unwrap();
            assert_eq!(service["spec"]["ports"][0]["nodePort"], *port);
        }
    }
    cluster.apply_yaml("{apiVersion: v1, kind: Service, metadata: {name: theirs, namespace: default}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30009}]}}");
    for taken in [30009, 32767] {
        set(&[("a", taken), ("b", 32767)]);
        project.run(&["plan"]).fails().says("already allocated");
    }
}

/// Stands in for an ingress controller's webhook.
const ONE_HOST: &str = r#"
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: one-host}, spec: {
  paramKind: {apiVersion: networking.k8s.io/v1, kind: Ingress},
  matchConstraints: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}]},
  validations: [{
    expression: "params == null || params.metadata.name == object.metadata.name || params.spec.rules[0].host != object.spec.rules[0].host",
    messageExpression: "'its host is that of ' + params.metadata.namespace + '/' + params.metadata.name"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: one-host},
  spec: {policyName: one-host, validationActions: [Deny], paramRef: {selector: {}, parameterNotFoundAction: Allow}}}
"#;

#[test]
fn ingresses_hand_over_a_host_that_admission_allows_only_once() {
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    let project = crate::project(&cluster, HEAD);
    let set = |hosts: &[(&str, &str)]| {
        let ingress = |(name, host): &(&str, &str)| {
            let object = format!(
                "{{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {{name: {name}}}, spec: {{rules: [{{host: {host}.test}}]}}}}"
            );
            instance(name, "", &[&object])
        };
        project.set_yaml(&format!(
            "{HEAD}{}",
            String::from_iter(hosts.iter().map(ingress))
        ));
    };
    set(&[("one", "a"), ("two", "b")]);
    project.apply();
    cluster.apply_yaml(ONE_HOST);
    set(&[("one", "b"), ("two", "b")]);
    eventually("the policy to be in force", || {
        project.run(&["plan"]).contains("its host is that of")
    });
    project.run(&["plan", "--replace"]).fails();

    set(&[("one", "b"), ("two", "c")]);
    project.apply();
    for hosts in [
        [("one", "c"), ("two", "b")],
        [("one", "c"), ("renamed", "b")],
    ] {
        set(&hosts);
        eventually("a refusal", || {
            project.run(&["plan"]).contains("has to be deleted first")
        });
        project
            .run(&["apply", "--yes", "--replace"])
            .ok()
            .never_says("new plan");
        project.assert_no_changes();
    }
}

#[test]
fn a_namespaces_default_account_is_the_projects_to_set_unless_someone_else_has() {
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}";
    let instances = [&*manifests("app", &[account])];
    for scene in [Scene::bare(&[]), Scene::new(&[])].into_iter().flatten() {
        scene.reach(&instances);
        assert_eq!(
            scene.get("ServiceAccount", "default")["imagePullSecrets"],
            json!([{"name": "registry"}])
        );
        scene.go("destroy").ok().never_says("kept");
    }
    let Some(scene) = Scene::new(&instances) else {
        return;
    };
    eventually("the account", || scene.has("ServiceAccount", "default"));
    let theirs = json!({"automountServiceAccountToken": false});
    scene.cluster.as_manager("kubectl-patch").patch(
        "v1",
        "ServiceAccount",
        &scene.namespace,
        "default",
        &theirs,
    );
    scene.go("plan").fails().says("--adopt");
}

#[test]
fn an_aggregated_role_does_not_outlast_a_destroy() {
    let Some(scene) = Scene::new(&[]) else { return };
    let role = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole";
    let whole = format!(
        "{{{role}, metadata: {{name: $NS}}, aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{into: $NS}}}}]}}}}"
    );
    let part = format!(
        "{{{role}, metadata: {{name: $NS-part, labels: {{into: $NS}}}}, rules: [{{apiGroups: [''], resources: [pods], verbs: [get]}}]}}"
    );
    let remake = |cluster: &Cluster, name: &str| {
        let remade = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name},
            "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
        cluster
            .as_manager("clusterrole-aggregation-controller")
            .apply(&remade);
    };
    remake(scene.cluster, &scene.namespace);
    scene.reach(&[&manifests("app", &[&whole, &part])]);
    let deletes_part =
        |it: &lodestate_testkit::Request| it.method == "DELETE" && it.path.ends_with("-part");
    scene.go_meddling("destroy", deletes_part, remake).ok();
    assert_eq!(
        scene.cluster.get(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "",
            &scene.namespace
        ),
        None
    );
}

/// Has `server` answer as an aggregated API that can hold one Thing.
fn serve_things(server: &Proxy) {
    let mut stored = None;
    server.rule(move |request| {
        let reply = |answer: &Value| Action::Reply(200, answer.to_string());
        match (request.method.as_str(), request.path.rsplit('/').next().unwrap()) {
            ("GET", "v1") => {
                let things = json!({"name": "things", "kind": "Thing", "namespaced": true, "verbs": ["get", "list", "patch", "delete"]});
                reply(&json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "things.test/v1", "resources": [things]}))
            }
            ("GET", "things") => reply(&json!({"items": stored.as_slice()})),
            ("GET", "one") => stored.as_ref().map_or(Action::Status(404), reply),
            ("PATCH", "one") => {
                let mut thing: Value = serde_json::from_str(&request.body).unwrap();
                thing["metadata"]["uid"] = "1".into();
                reply(stored.insert(thing))
            }
            ("DELETE", "one") => reply(&stored.take().unwrap()),
            _ => Action::Status(404),
        }
    });
}

#[test]
fn an_api_that_the_project_serves_has_its_objects_from_the_first_apply_to_the_destroy() {
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    let server = Proxy::new(&cluster);
    serve_things(&server);
    let (_, port) = server.access().server.rsplit_once(':').unwrap();
    let api = format!(
        "{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.things.test}}, spec: {{group: things.test, version: v1,
          groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {{name: api, namespace: $NS, port: {port}}}}}}}"
    );
    let objects = [
        "{apiVersion: things.test/v1, kind: Thing, metadata: {name: one}}",
        "{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {type: ExternalName, externalName: 127.0.0.1}}",
        &api,
    ];
    let project = crate::manifests::of(&cluster, "", &objects);
    project.apply().says("created Thing");
    project.assert_no_changes();
    project.destroy().says("deleted Thing").never_says("kept");
}
