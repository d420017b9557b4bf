//! A secret shows nowhere, and what only looks like one is left as it is.

use serde_json::Value;

use crate::{
    offline,
    scene::{Scene, chart, manifests},
};

const PASSWORD: &str = "summer2024";
/// Its SHA-256 digest, and its bytes in hexadecimal.
fn transformed(scene: &Scene) -> [String; 2] {
    let map = scene.data("app");
    ["digest", "hex"].map(|key| map[key].as_str().unwrap().to_owned())
}

fn set(scene: &Scene, value: &str, instances: &[&str]) {
    scene.set_env("GIVEN", value);
    scene.set_with_secrets("given: {env: GIVEN}", instances);
}

#[test]
fn what_a_chart_makes_of_a_secret_is_masked_before_and_after_it_changes() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
      digest: '{{ sha256sum .Values.word }}', hex: '{{ printf "%x" .Values.word }}', plain: '{{ .Values.plain }}'}}"#]);
    scene.write(
        "chart/templates/NOTES.txt",
        "The digest is {{ sha256sum .Values.word }}",
    );
    let app = chart("word: '${{ secrets.given }}', plain: 0123456789abcdef0123");
    let mut shown = String::new();
    let mut hidden = Vec::new();
    for value in [
        PASSWORD,
        "a-password-that-is-too-long-for-chance",
        "another2025",
    ] {
        set(&scene, value, &[&app]);
        for line in ["render", "plan --json", "apply", "status", "output"] {
            shown += &scene.go(line).ok().to_string();
        }
        hidden.extend(transformed(&scene));
        shown += &scene.state()["inventory"].to_string();
    }
    for text in hidden {
        assert!(!shown.contains(&text), "{text} is in {shown}");
    }
    assert!(shown.contains("0123456789abcdef0123") && shown.contains("The digest is (secret)"));
}

#[test]
fn the_inventory_has_no_digest_that_follows_from_a_secret_alone() {
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {spec: {restartPolicy: Never,
      containers: [{name: c, image: c, args: ['${{ secrets.given }}']}]}}}}";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {a: '${{ secrets.given }}'}}";
    let Some(scene) = Scene::new(&[]) else { return };
    let digests = || {
        set(&scene, PASSWORD, &[&manifests("app", &[job, secret])]);
        scene.go("apply").ok();
        scene.assert_no_changes();
        let entries = scene.state()["inventory"]["entries"].take();
        scene.go("destroy").ok();
        assert!(!scene.has_state());
        let digests = |pair: &Value| {
            ["syncDigest", "doneDigest"]
                .map(|field| pair[1][field].as_str().map(|it| it[..6].to_owned()))
        };
        Vec::from_iter(
            entries
                .as_array()
                .unwrap()
                .iter()
                .flat_map(digests)
                .flatten(),
        )
    };
    let first = digests();
    assert!(!first.is_empty() && digests().iter().all(|digest| !first.contains(digest)));
}

#[test]
fn a_secret_is_refused_as_a_name_or_a_host() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'app-{{ .Values.word }}'}}",
    ]);
    let instances = [
        "a: {type: k8s.secret.v1, args: {name: 'x-${{ secrets.given }}'}}".to_owned(),
        "a: {type: k8s.secret.v1, args: {namespace: '${{ secrets.given }}'}}".to_owned(),
        "a: {type: tls.certificate.v1, inputs: {tlsIssuers: [ca]}, args: {dnsNames: ['${{ secrets.given }}.test']}}".to_owned(),
        chart("word: '${{ secrets.given }}'"),
    ];
    for value in [PASSWORD, "a-word-that-is-too-long-for-chance"] {
        for instance in &instances {
            set(&scene, value, &["ca: {type: tls.local-ca.v1}", instance]);
            scene
                .go_without_writing("apply")
                .fails()
                .says("a secret stands in")
                .never_says(value);
        }
    }
}

#[test]
fn text_that_equals_a_secret_of_its_own_instance_by_chance_is_left_as_it_is() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[
        "{apiVersion: v1, kind: Service, metadata: {name: app-postgresql}, spec: {ports: [{port: 5432}]}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {user: '{{ .Values.user }}', image: 'postgres:17'}}",
    ]);
    let workload = "postgres: {type: k8s.apps.workload.v1, args: {container: {image: 'postgres:16', port: 5432,
      environment: {USER: '${{ secrets.given }}', DATA: /var/lib/postgresql, DB: postgres}, args: [postgres],
      readinessProbe: {exec: {command: [sh, -c, pg_isready -d postgres]}}}}}";
    let client = "client: {type: k8s.config-map.v1, args: {data: {a: '${{ postgres.service.host }}', b: '${{ app.service.host }}'}}}";
    set(
        &scene,
        "postgres",
        &[workload, &chart("user: '${{ secrets.given }}'"), client],
    );

    let rendered = scene.go("render").ok();
    for text in [
        "image: postgres:16",
        "image: postgres:17",
        "name: app-postgresql",
        "/var/lib/postgresql",
        "value: postgres\n",
        "- postgres\n",
        "user: (secret)",
    ] {
        rendered.says(text);
    }
    scene.go("apply").ok();
    scene.assert_no_changes();
    for (instance, host) in [("postgres", "postgres"), ("app", "app-postgresql")] {
        let output = scene
            .go(&format!("output {instance}.service.host"))
            .ok()
            .stdout;
        assert_eq!(
            output.trim(),
            format!("{host}.{}.svc.cluster.local", scene.namespace)
        );
    }
    let variables = scene.get("Deployment", "postgres")["spec"]["template"]["spec"]["containers"]
        [0]["env"]
        .take();
    assert!(
        variables[0]["value"].is_null() && variables[1]["value"] == "/var/lib/postgresql",
        "{variables}"
    );
}

#[test]
fn text_that_looks_like_an_unknown_value_is_rendered_and_deployed_as_it_is() {
    let web = "web: {type: k8s.apps.workload.v1, args: {service: {type: LoadBalancer, external: true}, container: {image: web,
      port: 65535, environment: {A: '240.255.255.254', B: '(known after apply)', C: '1024 65535'}}}}";
    let Some(scene) = Scene::new(&[web]) else {
        return;
    };
    scene
        .go("render")
        .ok()
        .says("containerPort: 65535")
        .says("240.255.255.254")
        .says("1024 65535");
    scene.go("apply").ok();
    assert_eq!(
        scene.go("output web.service.port").ok().stdout.trim(),
        "65535"
    );
    let container =
        scene.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0].take();
    assert_eq!(container["env"][1]["value"], "(known after apply)");
}

#[test]
fn a_credential_that_is_written_out_shows_in_no_plan() {
    let web = |password: &str| {
        format!(
            "web: {{type: k8s.apps.workload.v1, args: {{container: {{image: web, environment:
               {{DB_PASSWORD: {password}, URL: 'db://app:{password}@host', MODE: mode-{}}}}}}}}}",
            password.len()
        )
    };
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&web("hunter22x")]).never_says("hunter22x");
    scene.set(&[&web("hunter333x")]);
    scene.go("plan").ok().snapshot("written_out");
    scene
        .go("plan --show-secrets")
        .ok()
        .says("hunter22x")
        .says("hunter333x");
    scene.go("render").ok().says("hunter333x");
}

#[test]
fn no_error_shows_a_credential() {
    let head = "name: $NAME\ndefaults: {k8sCluster: cluster}\ninstances:\n  cluster: {type: k8s.existing-cluster.v1}\n  ";
    for instance in [
        "a: {type: k8s.secret.v1, args: {stringData: {a: hunter2hunter2, b: [}}}",
        "a:\n    type: k8s.secret.v1\n    args:\n      stringData:\n        a: \"hunter2\\qhunter2\"",
        "a: {type: k8s.manifests.v1, args: {objects: [{apiVersion: v1, kind: Secret, metadata: {name: A_}, data: {a: hunter2hunter2}}]}}",
        "a: {type: k8s.apps.workload.v1, args: {replicas: many, container: {image: a, environment: {DB_PASS: hunter2hunter2}}}}",
        "a: {type: k8s.apps.workload.v1, args: {container: {imag: a, env: [{name: API_TOKEN, value: hunter2hunter2}]}}}",
        "a: {type: k8s.helm-chart.v1, args: {chart: 1, values: {url: 'amqp://app:hunter2hunter2@mq'}}}",
        "a: {type: k8s.secret.v1, args: {stringData: {a: hunter2hunter2, a: hunter2hunter2}}}",
        "a: {type: k8s.manifests.v1, args: {sources: [broken.yaml]}}",
    ] {
        let project = offline(&format!("{head}{instance}\n"));
        project.write(
            "broken.yaml",
            "kind: Secret\nstringData: {a: hunter2hunter2, b: [}\n",
        );
        for flags in [&["render"][..], &["render", "--json"]] {
            project.run(flags).fails().never_says("hunter2");
        }
    }
}

#[test]
fn ciphertext_is_never_deployed() {
    const VALUE: &str = "'ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]'";
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&["{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: '{{ .Values.own | b64enc }}'}}"]);
    scene.write("chart/values.yaml", &format!("own: {VALUE}"));
    scene.write(
        "secret.yaml",
        &format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, stringData: {{a: {VALUE}}}}}"
        ),
    );
    for instance in [
        &chart(""),
        &chart(&format!("own: plain, other: {VALUE}")),
        "a: {type: k8s.manifests.v1, args: {sources: [secret.yaml]}}",
    ] {
        scene.set(&[instance]);
        scene
            .go_without_writing("apply")
            .fails()
            .says("encrypted with SOPS");
    }
}

#[test]
fn a_chart_that_takes_a_secret_apart_or_fails_over_it_shows_no_part() {
    let Some(scene) = Scene::new(&[]) else { return };
    set(
        &scene,
        "postgres://app:Wombat99@db/x",
        &[&chart("url: '${{ secrets.given }}'")],
    );
    let check = r#"{{ if not (hasPrefix "postgres:" .Values.url) }}{{ fail "no" }}{{ end }}"#;
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {user: '{{ (urlParse .Values.url).userinfo }}'}}";
    scene.write_chart(&[check, map]);
    scene
        .go("plan -v")
        .ok()
        .says("user:")
        .never_says("Wombat99");

    scene.write_chart(&[
        r#"{{ fail (printf "bad %s %s" (urlParse .Values.url).userinfo (b32enc .Values.url)) }}"#,
    ]);
    scene.go("plan").fails().says("bad app:(secret) (secret)");

    scene.write_chart(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: 'x-{{ sha256sum .Values.url | trunc 16 }}'}}"]);
    scene.go("plan").fails().says("a secret stands in the name");
}

#[test]
fn what_a_chart_makes_of_its_own_random_password_is_masked() {
    let Some(scene) = Scene::new(&[&chart("")]) else {
        return;
    };
    scene.write_chart(&[
        "{{ $word := randAlpha 20 }}{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {pw: {{ $word }} }}",
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {digest: '{{ sha256sum $word }}', hex: '{{ b32enc $word }}', a: '{{ .Values.a }}'}}"#,
    ]);
    let applied = scene.go("apply -v").ok().says("hex:");
    for hidden in transformed(&scene) {
        applied.never_says(&hidden);
    }
    // They stay those of the password that is kept.
    let before = transformed(&scene);
    scene.reach(&[&chart("a: changed")]);
    assert_eq!(transformed(&scene), before);
    assert_eq!(scene.data("app")["a"], "changed");
}

#[test]
fn what_a_chart_makes_of_a_credential_that_is_written_out_is_masked_in_plans_only() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&[
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: app},
        data: {digest: '{{ sha256sum .Values.password }}', hex: '{{ printf "%x" .Values.password }}'}}"#,
    ]);
    let mut hidden = Vec::new();
    for password in ["Wombat99", "Numbat77"] {
        scene.set(&[&chart(&format!("password: {password}"))]);
        let applied = scene.go("apply -v").ok().says("hex");
        hidden.extend(transformed(&scene));
        hidden
            .iter()
            .for_each(|text| drop(applied.never_says(text)));
    }
    scene.go("render").ok().says(&hidden[2]);
}

#[test]
fn a_real_port_or_address_that_equals_a_placeholder_is_deployed() {
    let web = "web: {type: k8s.apps.workload.v1, args: {files: {/peer: '240.113.87.251:64879'},
      container: {image: web, port: 64879, environment: {PEER: 240.113.87.251}}}}";
    let client =
        "client: {type: k8s.config-map.v1, args: {data: {port: '${{ web.service.port }}'}}}";
    let Some(scene) = Scene::new(&[]) else { return };
    let service = "{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {ports: [{port: {{ .Values.port }} }]}}";
    scene.write_chart(&[service]);
    scene.reach(&[web, client, &chart("port: 64879")]);
    assert_eq!(scene.data("client")["port"], "64879");
    for name in ["web", "app"] {
        assert_eq!(
            scene.get("Service", name)["spec"]["ports"][0]["port"],
            64879
        );
    }
}
