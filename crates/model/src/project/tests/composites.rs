use super::*;

const SERVICE: &str = r#"
type: team.service.v1
meta: {title: Team service}
args:
  version: {type: string}
  replicas: {type: integer, default: 1, minimum: 1}
  queues: {type: array, items: {type: string, pattern: "^[a-z]+$"}, default: []}
  cache: {type: boolean, default: false}
  limits: {type: object, properties: {cpu: {type: string, default: 0.50}, memory: {type: string}}, default: {}}
inputs:
  k8sCluster: {entity: k8s.cluster.v1}
  needs: {entity: network.l4-endpoint.v1, multiple: true}
  database: {entity: network.l4-endpoint.v1, required: false}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  app:
    type: test.app.v1
    inputs: {peers: [worker, cache]}
    args:
      replicas: ${{ args.replicas }}
      values: {tag: "${{ args.version }}"}
      container:
        allowedEndpoints: ${{ inputs.needs }}
        resources: {limits: {cpu: "${{ args.limits.cpu }}", memory: "${{ args.limits.memory }}"}}
  worker:
    type: test.app.v1
    forEach: ${{ args.queues }}
    args: {container: {name: "${{ each.value }}"}}
  cache:
    type: test.app.v1
    when: ${{ args.cache }}
  migrate:
    type: test.app.v1
    when: ${{ inputs.database }}
    args: {values: "${{ inputs.database.host }}"}
outputs:
  service: app.service
  url: http://${{ app.service.host }}
"#;

const PAIR: &str = r#"
type: team.pair.v1
inputs: {k8sCluster: {entity: k8s.cluster.v1}}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  side:
    type: team.service.v1
    forEach: {left: 1.10, right: 2}
    args: {version: "${{ each.value }}"}
outputs: {service: side-left.service}
"#;

fn load_using(instances: &str) -> Loaded {
    let main = with_cluster(instances) + "\ncomponents: [lib]";
    load_with(
        &[
            ("lodestate.yaml", &main),
            ("lib/service.yaml", SERVICE),
            ("lib/pair.yaml", PAIR),
        ],
        None,
        &[],
    )
}

#[test]
fn a_composite_becomes_its_children() {
    let project = sound(load_using(
        "
  twin: {type: test.app.v1}
  orders:
    type: team.service.v1
    inputs: {needs: [twin.service], database: cluster}
    args: {version: 1.10, queues: [mail, no]}
  route: {type: test.route.v1, inputs: {service: orders}, args: {fqdn: '${{ orders.url }}'}}",
    ));
    assert_eq!(
        names(&project)[2..],
        [
            "orders/worker-mail",
            "orders/worker-no",
            "orders/app",
            "orders/migrate",
            "route"
        ]
    );
    let app = call(&project, "orders/app");
    assert_eq!(
        app.args,
        json!({"replicas": 1, "values": {"tag": "1.10"}, "container": {
            "allowedEndpoints": [{"host": "twin", "port": 80}, {"host": "twin", "port": 81}],
            "resources": {"limits": {"cpu": "0.50"}},
        }})
    );
    assert_eq!(app.inputs["peers"].as_array().unwrap().len(), 2);
    assert_eq!(
        call(&project, "orders/worker-no").args["container"]["name"],
        "no"
    );
    assert_eq!(call(&project, "orders/migrate").args["values"], "cluster");
    assert_eq!(call(&project, "route").args["fqdn"], "http://orders-app");
    assert_eq!(
        project.instances[index(&project, "route")].dependencies,
        [index(&project, "orders/app")]
    );
}

#[test]
fn composites_nest_and_hand_down_their_settings() {
    let project = sound(load_using(
        "
  first: {type: test.app.v1}
  pair: {type: team.pair.v1, dependsOn: first, protect: true, renamedFrom: old}
  last: {type: test.app.v1, dependsOn: pair}",
    ));
    assert_eq!(
        names(&project)[2..],
        ["pair/side-left/app", "pair/side-right/app", "last"]
    );
    let left = &project.instances[2];
    assert_eq!(
        (&left.dependencies[..], left.settings.protect),
        (&[0, 1][..], true)
    );
    assert_eq!(
        left.settings.renamed_from.as_deref(),
        Some("old/side-left/app")
    );
    assert_eq!(call(&project, &left.name).args["values"]["tag"], "1.10");
    assert_eq!(project.instances[4].dependencies, [0, 2, 3]);
}

#[test]
fn outputs_of_units_and_composites_are_looked_up_by_path() {
    let project = sound(load_using("\n  pair: {type: team.pair.v1}"));
    let outputs = project.outputs(
        project
            .instances
            .iter()
            .map(|unit| (unit.name.clone(), units::outputs(unit))),
    );
    assert_eq!(
        lookup(&outputs, "pair.service.endpoints[0].port").unwrap(),
        80
    );
    assert_eq!(
        lookup(&outputs, "pair/side-right.url").unwrap(),
        "http://pair-side-right-app"
    );
    assert_eq!(
        lookup(&outputs, "pair/side-left/app.labels['a.b']").unwrap(),
        "pair-side-left-app"
    );
    let error = |path| lookup(&outputs, path).unwrap_err().to_string();
    assert_eq!(
        error("pair.servic"),
        "`pair` has no `servic`; did you mean `service`?"
    );
    assert_eq!(
        error("clustr"),
        "no instance `clustr` has outputs; did you mean `cluster`?"
    );
}

#[test]
fn the_catalog_describes_a_composite_like_a_unit() {
    let catalog = load_using("").catalog();
    let service = catalog.find("team.service.v1").unwrap();
    assert_eq!(
        (service.title.as_str(), &service.args["required"]),
        ("Team service", &json!(["version"]))
    );
    let entity = |port: &crate::Port| port.entity.as_ref().map(|entity| entity.id.clone());
    assert_eq!(
        service.outputs.iter().map(entity).collect::<Vec<_>>(),
        [Some("test.service.v1".into()), None]
    );
    assert!(service.inputs[1].multiple && !service.inputs[1].required);
    let validator = jsonschema::validator_for(&catalog.project_schema()).unwrap();
    let using = |args| json!({"instances": {"a": {"type": "team.service.v1", "args": args}}});
    assert!(validator.is_valid(&using(json!({"version": 1}))));
    assert!(!validator.is_valid(&using(json!({"version": 1, "replica": 2}))));
}

#[test]
fn errors_in_a_use_show_the_definition_too() {
    let loaded = load_using(
        "
  a: {type: team.service.v1, args: {verson: 1, replicas: 0}}
  b: {type: team.service.v1, args: {version: 1, queues: [mail, e-mail], limits: {memory: 1GB}}}
  c: {type: test.app.v1, inputs: {peers: a/app, database: a.servce}}",
    );
    insta::assert_snapshot!(loaded.diagnostics);
}

#[test]
fn a_definition_is_checked_once_whether_it_is_used_or_not() {
    let definitions = r#"
type: team.broken.v1
args:
  image: {type: text}
  size: {type: integer, defualt: 1}
  port: {type: integer, default: http}
  plain: string
inputs: {k8sCluster: {entity: k8s.clustr.v1}}
instances:
  app:
    type: test.app.v1
    when: ${{ args.size }} > 1
    inputs: {k8sCluster: inputs.cluster}
    args: {replicas: "${{ args.sise }}"}
outputs: {it: app}
---
type: team.loop.v1
instances: {again: {type: team.loop.v1}}
---
type: team.typo.v1
instances: {route: {type: test.rout.v1}}
"#;
    let main = with_cluster(
        "\n  a: {type: team.typo.v1}\n  b: {type: team.typo.v1}\ncomponents: lib.yaml",
    );
    insta::assert_snapshot!(
        load_with(
            &[("lodestate.yaml", &main), ("lib.yaml", definitions)],
            None,
            &[]
        )
        .diagnostics
    );
}
