//! The project file through the binary, against the standard library.

use serde_json::{Value, json};

use crate::offline;

const WEB: &str = r#"name: shop
namespace: shop
vars: {version: 1.10}
defaults: {k8sCluster: cluster}
x-common: &common {image: "example/web:1", port: 8080}
instances:
  cluster:
    type: k8s.existing-cluster.v1
  web:
    type: k8s.apps.workload.v1
    args:
      files:
        /www/index.html: |
          Привет,
          世界
      container:
        <<: *common
        environment: {VERSION: "${{ vars.version }}", ID: 007, COUNTRY: NO}
        resources: {limits: {cpu: 1}}
"#;

const SERVICE: &str = r#"type: team.service.v1
args:
  replicas: {type: integer, default: 1}
  queues: {type: array, items: {type: string}, default: []}
inputs:
  k8sCluster: {entity: k8s.cluster.v1}
  keys: {entity: k8s.secret.v1}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  app:
    type: k8s.apps.workload.v1
    args:
      replicas: ${{ args.replicas }}
      container: {image: app, port: 80, environment: {KEY: {secret: "${{ inputs.keys }}", key: signing}}}
  worker:
    type: k8s.apps.workload.v1
    forEach: ${{ args.queues }}
    args:
      container: {image: app, environment: {APP: "${{ app.service.host }}"}, allowedEndpoints: "${{ app.service }}"}
outputs: {service: app.service}
"#;

fn objects(rendered: &str) -> Vec<Value> {
    lodestate_model::yaml::documents("render", rendered.as_bytes()).unwrap()
}

#[test]
fn a_project_renders_alike_however_it_is_saved() {
    let project = offline(WEB);
    let clean = project.run(&["render"]).ok().stdout;
    let deployment = objects(&clean)
        .into_iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap();
    let variables = &deployment["spec"]["template"]["spec"]["containers"][0]["env"];
    for (name, value) in [("VERSION", "1.10"), ("ID", "007"), ("COUNTRY", "NO")] {
        assert!(
            variables
                .as_array()
                .unwrap()
                .contains(&json!({"name": name, "value": value})),
            "{variables}"
        );
    }
    let windows = format!("\u{feff}{}", WEB.replace('\n', "\r\n"));
    for bytes in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        std::fs::write(project.dir().join("мой проект.yaml"), bytes).unwrap();
        assert_eq!(
            project
                .run(&["render", "-f", "мой проект.yaml"])
                .ok()
                .stdout,
            clean
        );
    }
}

#[test]
fn a_composite_from_a_folder_renders_for_each_environment() {
    let project = offline(
        r#"name: shop
components: [components]
include: [keys.yaml]
vars: {replicas: 1}
environments: {dev: {namespace: dev}, prod: {namespace: prod, vars: {replicas: 2}}}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  orders: {type: team.service.v1, inputs: {keys: keys}, args: {replicas: "${{ vars.replicas }}", queues: [mail]}}
"#,
    );
    project.write("components/team/service.yaml", SERVICE);
    project.write(
        "keys.yaml",
        "instances: {keys: {type: k8s.secret.v1, args: {stringData: {signing: x}}}}",
    );
    for (environment, replicas) in [("dev", 1), ("prod", 2)] {
        let mut rendered = objects(&project.run(&["render", "-e", environment]).ok().stdout);
        rendered.retain(|object| object["kind"] == "Deployment");
        let named = |name: &str| {
            rendered
                .iter()
                .find(|object| object["metadata"]["name"] == name)
                .unwrap()
        };
        assert_eq!(named("orders-app")["spec"]["replicas"], replicas);
        assert_eq!(
            named("orders-worker-mail")["metadata"]["namespace"],
            environment
        );
    }
    project
        .run(&["components", "team.service.v1"])
        .ok()
        .snapshot("describe_composite");
    project
        .run(&["validate", "-e", "prd"])
        .fails()
        .snapshot("unknown_environment");
    project
        .run(&["validate", "--var", "replicas=two"])
        .fails()
        .snapshot("var_of_wrong_type");
}

#[test]
fn the_editor_schema_accepts_what_the_loader_does() {
    let schema = offline(WEB).run(&["schema"]).ok().json();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let errors = |text: &str| validator.iter_errors(&objects(text)[0]).count();
    assert_eq!(errors(WEB), 0);
    assert_eq!(errors(&WEB.replace("limits:", "limit:")), 1);
}

#[test]
fn a_highstate_project_is_converted_with_a_note_for_all_that_is_lost() {
    let project = offline("");
    project.write("projects/My Shop.yaml", include_str!("highstate.yaml"));
    let import =
        |args: &[&str]| project.run(&[&["import", "projects/My Shop.yaml"], args].concat());
    let printed = import(&[]).ok().snapshot("import_highstate").stdout;
    import(&["-o", "shop.yaml"]).ok().snapshot("import_to_file");
    assert_eq!(project.read("shop.yaml"), printed);
    project.run(&["validate", "-f", "shop.yaml"]).ok();
    import(&["-o", "shop.yaml"])
        .fails()
        .snapshot("import_over_file");
    project
        .run(&["import", "shop.yaml"])
        .fails()
        .snapshot("import_of_another_format");
}

#[test]
fn highstates_databases_keep_their_names_and_say_that_their_data_stays_behind() {
    let project = offline("");
    project.write(
        "data.yaml",
        r#"
instances:
  k8s.existing-cluster.v1:home: {type: k8s.existing-cluster.v1, name: home}
  restic.repository.v1:backups:
    type: restic.repository.v1
    name: backups
    injectionInputs: [{hubId: base}]
  k8s.apps.valkey.v1:cache:
    type: k8s.apps.valkey.v1
    name: cache
    args: {appName: kv, external: true, scheduling: {nodeSelector: {zone: a}}}
    injectionInputs: [{hubId: base}]
  postgresql.connection.v1:cloud:
    type: postgresql.connection.v1
    name: cloud
    args: {username: admin, endpoints: ["db.example.com:6432"]}
  postgresql.database.v1:shop.orders:
    type: postgresql.database.v1
    name: shop.orders
    args: {username: shop}
    inputs:
      connection: [{instanceId: "postgresql.connection.v1:cloud", output: connection}]
hubs:
  base:
    inputs:
      - {instanceId: "k8s.existing-cluster.v1:home", output: k8sCluster}
      - {instanceId: "restic.repository.v1:backups", output: repo}
"#,
    );
    project
        .run(&["import", "data.yaml"])
        .ok()
        .snapshot("import_highstate_data");
}
