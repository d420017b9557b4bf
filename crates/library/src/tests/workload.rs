use super::*;
use crate::{Deployment, Job, TunDevicePolicy};

fn template<'a>(rendered: &'a Rehearsed, kind: &str) -> &'a Value {
    &rendered.manifest(kind, "web")["spec"]["template"]
}

#[test]
fn each_kind_is_rendered() {
    let cases = [
        (
            "deployment",
            "{replicas: 2, metadata: {labels: {team: a}}, files: {/etc/app/a.conf: text, /etc/key: hunter2},
              storage: {/var/lib/data: 1Gi},
              initContainer: {image: init},
              container: {image: app, port: 8080, ports: [{containerPort: 53, protocol: UDP}],
                          environment: {PLAIN: 1, TOKEN: Bearer hunter2, POD: {fieldRef: {fieldPath: metadata.name}}},
                          allowedEndpoints: [192.0.2.1, 'udp://192.0.2.2:53']},
              service: {metadata: {annotations: {note: x}}},
              spec: {template: {spec: {containers: [{name: web, stdin: true}]}}}}",
        ),
        (
            "stateful-set",
            "{kind: StatefulSet, container: {image: db, port: 5432}, service: {port: {port: 80, targetPort: 5432}},
              storage: {/data: {size: 1Gi, class: fast}}}",
        ),
        ("daemon-set", "{kind: DaemonSet, container: {image: a}, spec: {template: {spec: {serviceAccountName: agent}}}}"),
        ("job", "{kind: Job, containers: [{image: a}, {image: b}], spec: {backoffLimit: 0}}"),
        ("cron-job", "{kind: CronJob, schedule: '0 3 * * *', container: {image: a}, files: {/a: b}}"),
    ];
    for (name, args) in cases {
        let mut stage = Stage::new();
        stage.rehearsal.secret("hunter2");
        snapshot(name, stage.run("web", WORKLOAD, args).yaml());
    }
}

#[test]
fn the_output_is_accepted_as_its_own_kind_only() {
    let web = Stage::new().run(
        "web",
        WORKLOAD,
        "{container: {image: a, port: 80}, terminal: {shell: bash}}",
    );
    let deployment: Deployment = serde_json::from_value(web.outputs["workload"].clone()).unwrap();
    assert_eq!(
        deployment.service.as_ref().unwrap().host,
        "web.shop.svc.cluster.local"
    );
    let error = serde_json::from_value::<Job>(web.outputs["workload"].clone()).unwrap_err();
    assert_eq!(error.to_string(), "Deployment shop/web is not a Job");
    assert_eq!(web.surface.terminals[0].shell.as_deref(), Some("bash"));
}

#[test]
fn secrets_leave_commands_and_variables_and_references_stay() {
    let mut stage = Stage::new();
    stage.rehearsal.secret("hunter2");
    let args = "container: {image: a, args: [-v, --password=hunter2],
                env: [{name: USER, value: me}, {name: URL, value: 'db://$(USER):hunter2@db'}]}";
    let web = stage.run("web", WORKLOAD, args);
    let container = &template(&web, "Deployment")["spec"]["containers"][0];
    assert_eq!(container["args"], json!(["-v", "$(LODESTATE_SECRET_2)"]));
    assert_eq!(
        container["env"][3],
        json!({"name": "URL", "value": "db://$(USER)$(LODESTATE_SECRET_1)"})
    );
    let secret = &container["env"][0]["valueFrom"]["secretKeyRef"]["name"];
    assert_eq!(
        web.manifest("Secret", secret.as_str().unwrap())["stringData"],
        json!({"web.LODESTATE_SECRET_1": ":hunter2@db", "web.LODESTATE_SECRET_2": "--password=hunter2"})
    );
    let probe = stage.refusal(
        WORKLOAD,
        "container: {image: a, livenessProbe: {exec: {command: [check, hunter2]}}}",
    );
    assert!(
        probe.contains("livenessProbe.exec.command.1` holds a secret")
            && !probe.contains("hunter2"),
        "{probe}"
    );
}

#[test]
fn wired_content_rolls_the_pods_and_cannot_be_guessed_from_them() {
    let checksum = |stage: &mut Stage, component, content: &str, usage: &str| {
        let outputs = stage.run("keys", component, content).outputs;
        let entity = outputs.as_object().unwrap().values().next().unwrap();
        let args = format!(
            "container: {{image: a, {}}}",
            usage.replace("ENTITY", &entity.to_string())
        );
        template(&stage.run("web", WORKLOAD, &args), "Deployment")["metadata"]["annotations"]
            .clone()
    };
    let mut stage = Stage::new();
    for (component, usage) in [
        (SECRET, "environment: {A: {secret: ENTITY, key: a}}"),
        (SECRET, "environmentSource: ENTITY"),
        (
            "k8s.config-map.v1",
            "environment: {A: {configMap: ENTITY, key: a}}",
        ),
        (
            "k8s.config-map.v1",
            "volumeMount: {volume: ENTITY, mountPath: /a}",
        ),
    ] {
        let first = checksum(&mut stage, component, "data: {a: AA==}", usage);
        assert_eq!(
            first,
            checksum(&mut stage, component, "data: {a: AA==}", usage)
        );
        assert_ne!(
            first,
            checksum(&mut stage, component, "data: {a: AQ==}", usage)
        );
        let elsewhere = checksum(&mut Stage::new(), component, "data: {a: AA==}", usage);
        assert_eq!(first != elsewhere, component == SECRET);
    }
}

#[test]
fn an_object_from_another_namespace_cannot_be_mounted() {
    let mut stage = Stage::new();
    let keys = stage.run("keys", SECRET, "namespace: vault").outputs["secret"].take();
    let refusal = stage.refusal(
        WORKLOAD,
        &format!("container: {{image: a, volumeMount: {{volume: {keys}, mountPath: /a}}}}"),
    );
    assert!(refusal.starts_with(
        "container.volumeMount.volume: pods in namespace `shop` cannot use Secret vault/keys"
    ));
}

#[test]
fn only_storage_for_one_node_means_recreate() {
    let mut stage = Stage::new();
    for (modes, strategy) in [
        ("ReadWriteOnce", json!({"type": "Recreate"})),
        ("ReadWriteMany", Value::Null),
    ] {
        let claim = stage.run(
            "data",
            "k8s.persistent-volume-claim.v1",
            &format!("{{size: 1Gi, accessModes: [{modes}]}}"),
        );
        let claim = &claim.outputs["persistentVolumeClaim"];
        let web = stage.run(
            "web",
            WORKLOAD,
            &format!("{{container: {{image: a}}, storage: {{/a: {{claim: {claim}}}}}}}"),
        );
        assert_eq!(
            web.manifest("Deployment", "web")["spec"]["strategy"],
            strategy
        );
    }
}

#[test]
fn tun_adds_to_the_users_capabilities_and_follows_the_quirk() {
    let mut stage = Stage::new();
    let args = "container: {image: a, enableTun: true, securityContext: {capabilities: {add: [NET_RAW], drop: [ALL]}}}";
    let host = template(&stage.run("web", WORKLOAD, args), "Deployment")["spec"].clone();
    assert_eq!(
        host["containers"][0]["securityContext"],
        value("capabilities: {add: [NET_RAW, NET_ADMIN], drop: [ALL]}")
    );
    assert_eq!(host["volumes"][0]["hostPath"]["path"], "/dev/net/tun");

    let plugin = TunDevicePolicy::Plugin {
        resource_name: "acme/tun".into(),
        resource_value: "1".into(),
    };
    stage.cluster.quirks.tun_device_policy = Some(plugin);
    let plugin = template(&stage.run("web", WORKLOAD, args), "Deployment")["spec"].clone();
    assert_eq!(
        plugin["containers"][0]["resources"],
        value("limits: {acme/tun: '1'}")
    );
    assert!(plugin["volumes"].is_null());
}

#[test]
fn a_patch_sets_only_what_it_was_given() {
    let mut stage = Stage::new();
    stage.rehearsal.live(value(
        "{kind: Deployment, metadata: {name: web, namespace: shop},
          spec: {selector: {matchLabels: {app: theirs}}, template: {spec: {containers: [{name: nginx, ports: [{containerPort: 80}]}]}}}}",
    ));
    let args = "{mode: patch, name: web, files: {/a: b}, container: {environment: {A: b}, allowedEndpoints: []}}";
    snapshot("workload-patch", stage.run("extra", WORKLOAD, args).yaml());
}

#[test]
fn derived_names_are_shortened_and_given_ones_refused() {
    let mut stage = Stage::new();
    let long = "a".repeat(63);
    for (kind, limit) in [("StatefulSet", 52), ("Deployment", 63)] {
        let args = format!(
            "{{kind: {kind}, container: {{image: a, port: 80}}, files: {{/a: b}}, storage: {{/{long}/b: 1Gi}}}}"
        );
        let rendered = stage.run(&long, WORKLOAD, &args);
        assert_eq!(
            rendered.outputs["workload"]["metadata"]["name"]
                .as_str()
                .unwrap()
                .len(),
            limit
        );
        let pod = &rendered
            .objects
            .iter()
            .find(|o| o.body["kind"] == kind)
            .unwrap()
            .body["spec"]["template"]["spec"];
        let mounts = pod["containers"][0]["volumeMounts"].as_array().unwrap();
        assert!(
            mounts
                .iter()
                .all(|mount| lodestate_model::names::is_label(mount["name"].as_str().unwrap()))
        );
    }
    let refusal = stage.refusal(WORKLOAD, &format!("{{kind: CronJob, name: {long}}}"));
    assert!(
        refusal.starts_with("name: ") && refusal.contains("a CronJob may have 52"),
        "{refusal}"
    );
}

#[test]
fn mistakes_point_at_their_argument() {
    Stage::new().assert_refuses(
        WORKLOAD,
        &[
            (
                "container: {image: a, allowedEndpoints: [a, 'a:0']}",
                "container.allowedEndpoints.1: bad endpoint",
            ),
            ("{}", ": a workload needs a `container`"),
            (
                "containers: [{image: a}, {port: 80}]",
                "containers.1: the container `web-2` needs an `image`",
            ),
            (
                "{container: {image: a}, containers: [{image: a, name: web}]}",
                "containers.0: two containers",
            ),
            (
                "{kind: Job, replicas: 2}",
                "replicas: a Job has no replicas",
            ),
            (
                "{schedule: '@daily'}",
                "schedule: a Deployment has no schedule",
            ),
            (
                "{kind: CronJob, container: {image: a}}",
                "kind: a CronJob needs a `schedule`",
            ),
            (
                "{kind: CronJob, spec: {backoffLimit: 1}}",
                "spec.backoffLimit: the spec of a CronJob has no",
            ),
            (
                "{container: {image: a}, spec: {template: 3}}",
                ": a workload needs a `container`",
            ),
            (
                "{container: {image: a}, service: {external: true}}",
                "service: the Service has no port",
            ),
            (
                "{container: {image: a}, files: {a.txt: b}}",
                "files: `a.txt` must be an absolute path",
            ),
            (
                "{container: {image: a}, storage: {/a: lots}}",
                "storage./a.size: `lots` is not a size",
            ),
            (
                "{container: {image: a}, files: {/a: b}, storage: {/a: 1Gi}}",
                "storage./a: `/a` is mounted twice",
            ),
            (
                "container: {image: a, volumeMount: {name: x, mountPath: /x}}",
                "container: the container `web` mounts `x`",
            ),
            (
                "container: {image: a, environment: {A: {secret: s}}}",
                "container.environment.A: `A` must be",
            ),
            (
                "container: {image: a, allowedEndpoints: [a.test]}",
                "container.allowedEndpoints: a native",
            ),
            (
                "{container: {image: a}, networkPolicy: {egressRule: {toFqdn: a.test}}}",
                "networkPolicy.egressRule: a native",
            ),
        ],
    );
}
