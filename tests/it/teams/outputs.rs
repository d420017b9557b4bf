//! One project's outputs in another: their types, their secrets and their changes.

use std::ops::Deref;

use lodestate_testkit::{Cluster, Project, eventually};
use serde_json::{Value, json};

use crate::{
    manifests::HEAD,
    offline,
    scene::{Scene, map, workload},
};

const DATABASE: &[&str] = &[
    "postgres: {type: k8s.apps.postgresql.v1}",
    "login: {type: k8s.secret.v1, args: {stringData: {a: '${{ secrets.password }}'}}}",
];

/// A project that has offered some outputs, and one that reads them as `platform`.
pub(super) struct Pair {
    pub(super) platform: Scene,
    reader: Scene,
}

impl Deref for Pair {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.reader
    }
}

impl Pair {
    pub(super) fn new(outputs: &str, instances: &[&str]) -> Option<Self> {
        let pair = Self {
            platform: Scene::new(&[])?,
            reader: Scene::new(&[])?,
        };
        pair.offer(outputs, instances);
        Some(pair)
    }

    pub(super) fn offer(&self, outputs: &str, instances: &[&str]) {
        let head = format!("state: {{namespace: $NS}}\noutputs: {{{outputs}}}\n");
        self.platform.set_with_head(&head, instances);
        self.platform.go("apply").ok();
        self.platform.assert_no_changes();
    }

    pub(super) fn read(&self, instances: &[&str]) {
        self.read_with(&format!("project: {}", self.platform.name), instances);
    }

    fn read_with(&self, args: &str, instances: &[&str]) {
        let home = &self.platform.namespace;
        let platform = format!(
            "platform: {{type: project.outputs.v1, args: {{stateNamespace: {home}, {args}}}}}"
        );
        self.set_with_head(
            "state: {namespace: $NS}\n",
            &[&[&*platform], instances].concat(),
        );
        // Who may not read `kube-system` names the cluster by hand.
        self.edit("externalIps:", "id: by-hand, externalIps:");
    }
}

/// Has `project` run as an account with rights to its own namespace, and returns that.
pub(super) fn confine(cluster: &Cluster, project: &Project) -> Cluster {
    let all = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let account = cluster.account(&project.namespace, &all);
    project.use_kubeconfig(account.kubeconfig());
    account
}

/// Lets the accounts of `project` use one object, which is given by its path under `/api` or `/apis`.
pub(super) fn grant(
    cluster: &Cluster,
    (project, account): (&Project, &Cluster),
    path: &str,
    verbs: &[&str],
) {
    let parts = Vec::from_iter(path.split('/'));
    let [.., namespace, resource, name] = parts[..] else {
        panic!("{path}");
    };
    let group = if parts[1] == "api" { "" } else { parts[2] };
    let metadata = json!({"name": format!("{}-{name}", project.name), "namespace": namespace});
    let rbac = "rbac.authorization.k8s.io";
    let api_version = format!("{rbac}/v1");
    let rule = json!({"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": verbs});
    cluster.create(
        &json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": [rule]}),
    );
    cluster.create(&json!({
        "apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": metadata["name"]},
        "subjects": [{"kind": "Group", "name": format!("system:serviceaccounts:{}", project.namespace)}],
    }));
    eventually("the right", || account.request("GET", path, None).0 == 200);
}

fn app(environment: &str) -> String {
    workload(
        "app",
        &format!("container: {{image: app, environment: {{{environment}}}}}"),
    )
}

#[test]
fn values_and_entities_keep_their_types() {
    let api = workload("api", "container: {image: api, port: 8080}");
    let off = "off: {type: k8s.config-map.v1, when: false}";
    let outputs = "domain: example.com, version: 1.10, replicas: 3, zones: [a, b], api: api.workload, \
        endpoints: api.endpoints, absent: off.configMap, nested: {port: '${{ api.service.port }}'}, home: cluster.k8sCluster";
    let Some(pair) = Pair::new(outputs, &[&api, off]) else {
        return;
    };
    assert_eq!(
        pair.platform.go("output domain").ok().stdout,
        "example.com\n"
    );
    let data = "data: {host: 'a.${{ platform.domain }}', version: '${{ platform.version }}', zone: '${{ platform.zones[1] }}', \
        api: '${{ platform.endpoints[0] }}', url: 'http://${{ platform.endpoints[0] }}/', absent: '${{ platform.absent }}', \
        port: '${{ platform.nested.port }}'}";
    let client = workload(
        "client",
        "replicas: '${{ platform.replicas }}', container: {image: client, allowedEndpoints: '${{ platform.api }}'}",
    );
    let filter = "near: {type: network.endpoint-filter.v1, inputs: {endpoints: platform.api}}";
    let there = "there: {type: k8s.config-map.v1, inputs: {k8sCluster: platform}}";
    pair.read(&[&map("settings", data), &client, filter, there]);
    pair.go("validate").ok();
    pair.go("apply").ok();
    pair.assert_no_changes();
    let api = format!("api.{}.svc.cluster.local:8080", pair.platform.namespace);
    let expected = json!({"host": "a.example.com", "version": "1.10", "zone": "b", "api": api, "url": format!("http://{api}/"), "port": "8080"});
    assert_eq!(pair.data("settings"), expected);
    assert_eq!(pair.get("Deployment", "client")["spec"]["replicas"], 3);
    assert!(pair.has("ConfigMap", "there"));
    // By its pods, which takes knowing that both name one cluster.
    let policies = pair
        .cluster
        .list("networking.k8s.io/v1", "NetworkPolicy", &pair.namespace);
    assert!(
        json!(policies)
            .to_string()
            .contains(&pair.platform.namespace)
    );
    pair.go("output platform")
        .ok()
        .says("example.com")
        .never_says("$entity");

    let route = |source: &str| {
        format!(
            "it: {{type: common.route.v1, inputs: {{accessPoint: {source}}}, args: {{fqdn: a.test}}}}"
        )
    };
    for (instance, error) in [
        (app("A: '${{ platform.domian }}'"), "has no output `domian`"),
        (
            app("A: '${{ platform.api.hots }}'"),
            "`platform.api` has no `hots`",
        ),
        (
            app("A: 'a ${{ platform.zones }}'"),
            "cannot be part of text",
        ),
        (
            workload(
                "it",
                "replicas: '${{ platform.domain }}', container: {image: a}",
            ),
            "must be",
        ),
        (
            workload("it", "container: {image: '${{ platform.api }}'}"),
            "is a `k8s.workload.v1`",
        ),
        (
            route("platform.api"),
            "but `platform.api` is a `k8s.workload.v1`",
        ),
        (route("platform.domain"), "but `platform.domain` is text"),
        (route("platform"), "`platform` outputs none"),
    ] {
        pair.read(&[&instance]);
        pair.go("plan").fails().says(error).says("lodestate.yaml:");
    }
}

#[test]
fn a_changed_output_shows_in_the_readers_plan_and_a_rollback_takes_the_old_one() {
    let Some(pair) = Pair::new("word: one", &[]) else {
        return;
    };
    pair.read(&[&map("settings", "data: {word: '${{ platform.word }}'}")]);
    pair.go("apply").ok();
    pair.offer("word: two", &[]);
    pair.go("plan --out next.plan").ok().says("one").says("two");
    pair.offer("word: three", &[]);
    pair.run(&["apply", "next.plan"]).fails();
    pair.go("apply").ok();
    assert_eq!(pair.data("settings")["word"], "three");
    pair.run(&["rollback", "--yes"]).ok();
    assert_eq!(pair.data("settings")["word"], "one");

    let name = &pair.platform.name;
    for (args, way_on) in [
        (
            format!("project: {name}x"),
            format!("Did you mean `{name}`"),
        ),
        (
            format!("project: {name}, environment: prod"),
            "remove `environment`".to_owned(),
        ),
        (
            "project: unheard-of".to_owned(),
            "Apply that project first".to_owned(),
        ),
        ("project: $NAME".to_owned(), "the project itself".to_owned()),
    ] {
        pair.read_with(&args, &[]);
        pair.go("plan").fails().says(&way_on);
    }
    pair.read(&[&map("settings", "data: {word: '${{ platform.word }}'}")]);
    pair.platform
        .set_with_head("state: {namespace: $NS}\n", &[]);
    pair.platform.go("apply").ok();
    pair.go("plan").fails().says("see that it has `outputs`");
    pair.platform.set_with_head(
        "state: {namespace: $NS}\nenvironments: {prod: {}}\noutputs: {word: four}\n",
        &[],
    );
    pair.platform.go("destroy --no-environment").ok();
    pair.platform.go("apply -e prod").ok();
    pair.go("plan").fails().says("Set `environment` to prod");
    pair.go("status").says("settings");
    pair.go("destroy").ok();
    assert!(!pair.has("ConfigMap", "settings"));
}

#[test]
fn a_secret_output_takes_the_right_to_its_own_secret_and_stays_masked() {
    let outputs = "db: postgres.connection, header: 'Bearer ${{ secrets.password }}', apiKey: hush-written-out, home: cluster.k8sCluster";
    let Some(pair) = Pair::new(outputs, DATABASE) else {
        return;
    };
    let Pair { platform, .. } = &pair;
    let shown = |path: &str| {
        platform
            .go(&format!("output {path} --show-secrets"))
            .ok()
            .stdout
            .trim()
            .to_owned()
    };
    let [password, header] = ["db.password", "header"].map(shown);
    let token = header.trim_start_matches("Bearer ");
    let name = format!("outputs.{}", platform.name);
    let public = platform.get("ConfigMap", &name).to_string();
    for secret in [&*password, token, "hush-written-out", "kubeconfig"] {
        assert!(!public.contains(secret), "{secret}");
    }
    assert!(!platform.has("Secret", &format!("{name}.home")));

    let account = confine(pair.cluster, &pair);
    let allow = |object: String| {
        let path = format!("/api/v1/namespaces/{}/{object}", platform.namespace);
        grant(pair.cluster, (&pair, &account), &path, &["get"]);
    };
    pair.read(&[&app("HOST: '${{ platform.db.host }}'")]);
    pair.go("plan")
        .fails()
        .says("ask for the right to get the ConfigMap");
    allow(format!("configmaps/{name}"));
    pair.go("apply").ok();
    allow(format!("secrets/{name}.db"));
    pair.assert_no_changes();
    pair.read(&[&app("HEADER: '${{ platform.header }}'")]);
    pair.go("plan").fails().says(&format!(
        "the right to get the Secret {}/{name}.header",
        platform.namespace
    ));
    allow(format!("secrets/{name}.header"));

    let bystander = workload("bystander", "container: {image: app}");
    pair.read(&[
        &app("URL: '${{ platform.db.url }}', HEADER: '${{ platform.header }}'"),
        &bystander,
    ]);
    for line in [
        "plan -v",
        "plan --json",
        "apply -v",
        "output",
        "history 2",
        "status",
    ] {
        pair.go(line).never_says(&password).never_says(token);
    }
    pair.assert_no_changes();
    let open = [
        pair.get("Deployment", "app"),
        pair.state()["inventory"].clone(),
    ];
    assert!(!json!(open).to_string().contains(&password));
    let held = || pair.derived("Secret", "app").len();
    assert_eq!(held(), 1);
    assert_eq!(
        pair.go("output platform.db.password --show-secrets")
            .ok()
            .stdout
            .trim(),
        password
    );

    // The server admits the reader's clients, and none of its other pods.
    let policy = pair.cluster.get(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        &platform.namespace,
        "postgres",
    );
    let rules = policy.unwrap()["spec"]["ingress"].take();
    let mut peers = rules
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["from"].as_array().unwrap());
    let anywhere = peers
        .find(|it| it["namespaceSelector"] == json!({}))
        .unwrap();
    let label = anywhere["podSelector"]["matchLabels"]
        .as_object()
        .unwrap()
        .keys()
        .next()
        .unwrap();
    let labelled = |name| {
        pair.get("Deployment", name)["spec"]["template"]["metadata"]["labels"][label].clone()
    };
    assert_eq!(
        [labelled("app"), labelled("bystander")],
        [json!("true"), Value::Null]
    );

    platform.go("secret rotate postgres --yes --no-wait").ok();
    let rotated = shown("db.password");
    assert_ne!(rotated, password);
    pair.go("plan -v --detailed-exitcode")
        .code(2)
        .never_says(&rotated)
        .never_says(&password);
    pair.offer("header: open", DATABASE);
    assert!(!platform.has("Secret", &format!("{name}.db")));
}

#[test]
fn credentials_are_not_offered_and_mistakes_are_named() {
    let instances = "  ca: {type: tls.local-ca.v1}
  dns: {type: dns.rfc2136.v1, args: {server: 127.0.0.1, zones: [shop.test], tsig: {name: a, secret: aHVzaA==}}}
  raw: {type: k8s.manifests.v1, args: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}}
  host: {type: common.existing-server.v1, args: {endpoint: 192.0.2.1}}
  web: {type: k8s.apps.workload.v1, args: {container: {image: web, port: 80}}}
";
    let project = offline("");
    for (outputs, error) in [
        ("a: ca.tlsIssuer", "the means to issue certificates"),
        ("a: {all: ['${{ ca }}']}", "the means to issue certificates"),
        ("a: dns", "a DNS provider's credentials"),
        ("a: host.server", "the login of a server"),
        ("a: wbe.service", "did you mean `web`"),
        ("a: web", "name one output"),
        ("a: web.servce", "did you mean `service`"),
        ("a: [web.service.host]", "is only text"),
        ("a: raw.objects", "offer a field"),
        ("a.b: 1", "cannot be the name of an output"),
        ("myDb: 1, mydb: 2", "too much alike"),
    ] {
        project.set_yaml(&format!("outputs: {{{outputs}}}\n{HEAD}{instances}"));
        project
            .run(&["validate"])
            .fails()
            .says(error)
            .says("lodestate.yaml:1");
    }
    project.set_yaml(&format!("{HEAD}  outputs: {{type: k8s.config-map.v1}}\n"));
    project.run(&["validate"]).ok();
    project.edit("instances:", "outputs: {a: 1}\ninstances:");
    project
        .run(&["validate"])
        .fails()
        .says("renamedFrom: outputs");
}

#[test]
fn with_no_cluster_an_output_is_a_placeholder_or_a_mock() {
    let project = offline(&format!(
        "{HEAD}  platform: {{type: project.outputs.v1, args: {{project: platform, mocks: {{}}}}}}
  web:
    type: k8s.apps.workload.v1
    inputs: {{accessPoint: platform.edge}}
    args:
      replicas: ${{{{ platform.replicas }}}}
      route: {{fqdn: 'web.${{{{ platform.domain }}}}'}}
      container: {{image: web, port: 80, stdin: '${{{{ platform.flag }}}}'}}
"
    ));
    project.run(&["validate"]).ok();
    project.run(&["render"]).fails().says("under the `mocks`");
    project.edit("mocks: {}", "mocks: {flag: true}");
    let rendered = project.run(&["render"]).ok().never_says("64879");
    for text in [
        "web.(known after apply)",
        "replicas: (known after apply)",
        "stdin: true",
    ] {
        rendered.says(text);
    }
}
