use super::*;

fn args(written: &str) -> Value {
    let instances = format!(
        "\n  api: {{type: test.app.v1}}\n  web:\n    type: test.app.v1\n    args: {written}"
    );
    let globals = "\nvars: {version: 1.10, none: null, flags: [-a, 007]}\nsecrets: {token: {env: T}, port: {env: P}}";
    call(
        &sound(load_one(&(with_cluster(&instances) + globals))),
        "web",
    )
    .args
}

#[test]
fn text_fields_keep_what_was_typed() {
    let written = "{PORT: 8080, DEBUG: true, VERSION: 1.10, ID: 007, COUNTRY: NO, on: 123456789012345678901234}";
    assert_eq!(
        args(&format!("{{container: {{environment: {written}}}}}"))["container"]["environment"],
        json!({"PORT": "8080", "DEBUG": "true", "VERSION": "1.10", "ID": "007", "COUNTRY": "NO", "on": "123456789012345678901234"})
    );
}

#[test]
fn other_fields_read_yaml_1_1_and_untyped_ones_mean_what_they_mean_to_helm() {
    assert_eq!(
        args("{public: yes, replicas: '3', volume: {secret: {defaultMode: 0644}}}"),
        json!({"public": true, "replicas": 3, "volume": {"secret": {"defaultMode": 420}}})
    );
    assert_eq!(
        args(
            "{values: {a: 1.10, b: NO, c: '1', d: null, e: 9007199254740993, on: '${{ vars.version }}'}}"
        )["values"],
        json!({"a": 1.1, "b": false, "c": "1", "d": null, "e": 9007199254740993_u64, "true": "1.10"})
    );
}

#[test]
fn native_fields_are_typed_and_never_required() {
    let written = "{livenessProbe: {httpGet: {port: 80}}, startupProbe: {tcpSocket: {port: '80'}}, \
        readinessProbe: {httpGet: {}}, resources: {limits: {cpu: 0.50, memory: 1Gi}}}";
    assert_eq!(
        args(&format!("{{container: {written}}}"))["container"],
        json!({
            "livenessProbe": {"httpGet": {"port": 80}},
            "startupProbe": {"tcpSocket": {"port": "80"}},
            "readinessProbe": {"httpGet": {}},
            "resources": {"limits": {"cpu": "0.50", "memory": "1Gi"}},
        })
    );
}

#[test]
fn null_leaves_an_optional_arg_unset() {
    let written = "{replicas: null, kind: '${{ vars.none }}', container: {environment: {A: '${{ vars.none }}'}}}";
    assert_eq!(args(written), json!({"container": {"environment": {}}}));
}

#[test]
fn a_reference_keeps_its_text_and_is_typed_where_it_lands() {
    let written = r#"
      replicas: ${{ secrets.port }}
      values: {port: "${{ api.service.port }}", all: "${{ api.labels }}"}
      container:
        args: ["${{ vars.flags }}", "$${{ x }}", "${{ api.endpoints }}"]
        environment:
          A: ${{ vars.version }}
          B: ${{ api.service.port }}
          C: ${{ secrets.token }}@${{ api.endpoints[0] }}/${{ api.labels["a.b"] }}/${{ vars.version }}
          ${{ project.name }}_NAME: {secret: s, key: 1}"#;
    assert_eq!(
        args(written),
        json!({
            "replicas": 5432,
            "values": {"port": 80, "all": {"a.b": "api"}},
            "container": {
                "args": ["-a", "007", "${{ x }}", "api:80"],
                "environment": {
                    "A": "1.10", "B": "80", "C": "hunter2@api:80/api/1.10", "shop_NAME": {"secret": "s", "key": "1"},
                },
            },
        })
    );
}

#[test]
fn an_arg_takes_entities_that_extend_or_include_its_own() {
    let api = json!({"host": "api", "port": 80});
    let allowed = |written| {
        args(&format!("{{container: {{allowedEndpoints: {written}}}}}"))["container"]["allowedEndpoints"]
            .take()
    };
    for written in [
        "'${{ api.endpoints }}'",
        "'${{ api.service }}'",
        "'${{ api.endpoints[0] }}'",
    ] {
        assert_eq!(allowed(written), json!([api]), "{written}");
    }
    assert_eq!(
        allowed("['${{ api.service }}', 'db:5432', '${{ api.endpoints }}']"),
        json!([api, "db:5432", api])
    );
}

#[test]
fn a_relative_path_starts_at_the_file_that_holds_it() {
    let main = with_cluster(
        r#"
  own: {type: test.app.v1, args: {chart: ./a}}
  url: {type: test.app.v1, args: {chart: "https://example.test/a"}}
  var: {type: test.app.v1, args: {chart: "${{ vars.dir }}/b"}}
include: [parts/more.yaml]"#,
    );
    let more = "vars: {dir: charts}\ninstances: {far: {type: test.app.v1, args: {chart: c}}}";
    let files = [
        ("app/lodestate.yaml", main.as_str()),
        ("app/parts/more.yaml", more),
    ];
    let chart = |name, vars| call(&sound(load_with(&files, None, vars)), name).args["chart"].take();
    assert_eq!(chart("own", &[]), "/shop/app/a");
    assert_eq!(chart("url", &[]), "https://example.test/a");
    assert_eq!(chart("far", &[]), "/shop/app/parts/c");
    assert_eq!(chart("var", &[]), "/shop/app/parts/charts/b");
    assert_eq!(chart("var", &[("dir", "here")]), "/shop/here/b");
}

#[test]
fn vars_come_from_the_command_line_then_the_environment_then_the_project() {
    let text = with_cluster(
        r#"
  web: {type: test.app.v1, args: {container: {image: "${{ vars.image }}", name: "${{ vars.tag }}", args: "${{ vars.flags }}"}}}
namespace: ${{ project.name }}-${{ vars.stage }}
vars: {image: "web:${{ vars.tag }}", tag: 1.0, flags: [], stage: none}
secrets: {token: {generate: password}}
environments:
  prod: {vars: {tag: 2.0, stage: "${{ env.name }}"}, secrets: {token: {file: token.txt}}}"#,
    );
    let load =
        |environment, vars| sound(load_with(&[("lodestate.yaml", &text)], environment, vars));
    let container = |project: &Project| call(project, "web").args["container"].take();
    let plain = load(None, &[]);
    let prod = load(Some("prod"), &[]);
    assert_eq!(
        (plain.id(), &plain.secrets["token"]),
        (
            "shop".into(),
            &SecretSource::Generated(crate::project::Generated {
                alphabet: crate::project::Alphabet::Password,
                length: 32,
                renamed_from: None
            })
        )
    );
    assert_eq!(
        (prod.id(), &prod.secrets["token"]),
        (
            "shop.prod".into(),
            &SecretSource::File("/shop/token.txt".into())
        )
    );
    assert_eq!(prod.namespace.as_deref(), Some("shop-prod"));
    assert_eq!(container(&plain)["image"], "web:1.0");
    assert_eq!(container(&prod)["image"], "web:2.0");
    assert_eq!(
        container(&load(
            Some("prod"),
            &[("tag", "3.10"), ("flags", "[01, '${{ x }}']")]
        )),
        json!({"image": "web:3.10", "name": "3.10", "args": ["01", "${{ x }}"]})
    );
}

#[test]
fn the_editor_schema_agrees_with_the_loader() {
    let schema = Catalog::of(&units::registry()).project_schema();
    let validator = jsonschema::validator_for(&schema).unwrap();
    for (written, is_valid) in [
        (
            "{replicas: '${{ vars.n }}', container: {image: a, port: 80, environment: {A: 1.10, B: {field: f}}}}",
            true,
        ),
        (
            "{container: {ports: [{name: http}], allowedEndpoints: '${{ cluster.endpoints }}'}, kind: null}",
            true,
        ),
        ("{device: {type: plugin, resource: tun}}", true),
        ("{device: {type: host, resource: tun}}", false),
        ("{container: {port: 70000}}", false),
        ("{replica: 1}", false),
        ("{replicas: many}", false),
        ("{container: {imag: a}}", false),
        ("{container: {livenessProbe: {httpGet: {prot: 1}}}}", false),
    ] {
        let text = with_cluster(&format!(
            "\n  web: {{type: test.app.v1, args: {written}}}\nvars: {{n: 1}}"
        ));
        let document = crate::yaml::documents("", text.as_bytes())
            .unwrap()
            .remove(0);
        assert_eq!(
            load_one(&text).diagnostics.is_empty(),
            is_valid,
            "{written}"
        );
        assert_eq!(validator.is_valid(&document), is_valid, "{written}");
    }
}

#[test]
fn the_editor_schema_agrees_with_the_loader_on_the_fields_of_a_project() {
    let schema = Catalog::of(&units::registry()).project_schema();
    let validator = jsonschema::validator_for(&schema).unwrap();
    let app =
        |fields: &str| format!("\n  web: {{type: test.app.v1, {fields}}}\nvars: {{on: true}}");
    for (rest, is_valid) in [
        (
            app("dependsOn: cluster, timeout: 5m, wait: '${{ vars.on }}', x-note: 1"),
            true,
        ),
        (
            app("inputs: {peers: [cluster.endpoints], database: null}, forEach: [a], when: true"),
            true,
        ),
        (app("ignoreFields: [{kind: Service, paths: [/spec]}]"), true),
        (app("ignoreFields: [{kind: Service}]"), false),
        (app("inputs: {peer: cluster}"), false),
        (app("inputs: {peers: {a: b}}"), false),
        (app("protect: maybe"), false),
        (app("timeOut: 5m"), false),
        ("\n  web: {type: test.ap.v1}".to_owned(), false),
        (
            "\nsecrets: {a: {generate: hex, length: 16}}\nvars: {a: [1], b: {c: d}, e: null}"
                .to_owned(),
            true,
        ),
        (
            "\nsecrets: {a: {generate: hex, length: 4}}".to_owned(),
            false,
        ),
        (
            "\nenvironments: {prod: {state: {namespace: ops}}}\nx-shared: 1".to_owned(),
            true,
        ),
        ("\nenvironments: {prod: {instances: {}}}".to_owned(), false),
        ("\nstate: {clustr: cluster}".to_owned(), false),
    ] {
        let text = with_cluster(&rest);
        let document = crate::yaml::documents("", text.as_bytes())
            .unwrap()
            .remove(0);
        assert_eq!(load_one(&text).diagnostics.is_empty(), is_valid, "{rest}");
        assert_eq!(validator.is_valid(&document), is_valid, "{rest}");
    }
}

#[test]
fn the_editor_schema_keeps_the_constraints_of_a_composite_that_contains_itself() {
    let composite = r##"
type: team.tree.v1
args:
  tag: {type: string, pattern: "^v", default: v1}
  tree: {title: A/B tree, properties: {size: {type: integer}, left: {$ref: "#"}}, default: {}}
  nest: {items: {anyOf: [{type: integer}, {$ref: "#"}]}, default: []}
"##;
    let files = [
        ("lodestate.yaml", "name: shop\ncomponents: tree.yaml"),
        ("tree.yaml", composite),
    ];
    let validator =
        jsonschema::validator_for(&load_with(&files, None, &[]).catalog().project_schema())
            .unwrap();
    let accepts = |args| {
        validator.is_valid(&json!({"instances": {"a": {"type": "team.tree.v1", "args": args}}}))
    };
    assert!(accepts(
        json!({"tag": "v2", "tree": {"size": 1, "left": {}}, "nest": [1]})
    ));
    assert!(accepts(json!({"tag": "${{ vars.tag }}"})));
    assert!(!accepts(json!({"tag": "two"})));
    assert!(!accepts(json!({"tree": {"size": "big"}})));
}
