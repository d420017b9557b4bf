//! What those who come from Compose look for in a workload.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{control_plane, node, scratch};

use super::{in_pod, rendered, yaml};
use crate::{offline, project};

fn peer(name: &str, other: &str, port: &str) -> String {
    format!(
        "  {name}:
    type: k8s.apps.workload.v1
    args:
      namespace: $NS-{name}
      files: {{/www/index.html: {name}}}
      container:
        image: 'BUSYBOX'
        port: {port}
        environment: {{PEER: 'http://${{{{ {other}.service.host }}}}:${{{{ {other}.service.port }}}}'}}
        command: [sh, -c, 'httpd -p 8080 -h /www; until wget -qO /tmp/peer $PEER; do sleep 0.2; done; sleep 9999']
        readinessProbe: {{exec: {{command: [test, -e, /www/index.html]}}, periodSeconds: 1}}
      spec: QUICK
"
    )
}

#[test]
fn two_workloads_know_each_others_host() {
    let Some(cluster) = node() else { return };
    let project = project(
        cluster,
        &yaml(&(peer("one", "two", "8080") + &peer("two", "one", "8080"))),
    );
    project
        .run(&["apply", "--yes", "--target", "one"])
        .ok()
        .never_says("known after apply");
    for (name, other) in [("one", "two"), ("two", "one")] {
        let namespace = format!("{}-{name}", project.namespace);
        let script = "until [ -s /tmp/peer ]; do sleep 0.2; done; cat /tmp/peer";
        assert_eq!(
            cluster
                .exec(&namespace, &format!("deploy/{name}"), &["sh", "-c", script])
                .ok()
                .stdout,
            other
        );
    }
    project.assert_no_changes();
    project.destroy();
}

#[test]
fn what_really_depends_on_itself_is_still_an_error() {
    let ports = peer("one", "two", "'${{ two.service.port }}'")
        + &peer("two", "one", "'${{ one.service.port }}'");
    offline(&yaml(&ports))
        .run(&["render"])
        .fails()
        .says("depends on its own in turn");
    let project = offline(&yaml(
        &(peer("one", "two", "80") + &peer("two", "one", "81")),
    ));
    let variables = rendered(&project, "Deployment").into_iter();
    let peers = variables
        .map(|mut it| it["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].take());
    let expected = [
        "http://two.$NS-two.svc.cluster.local:81",
        "http://one.$NS-one.svc.cluster.local:80",
    ];
    assert_eq!(Vec::from_iter(peers), expected.map(|it| project.expand(it)));
    project.edit("service.host", "endpoints[0].host");
    project
        .run(&["validate"])
        .fails()
        .says("in a cycle")
        .says("`service.host`");
}

#[test]
fn storage_can_be_the_nodes_or_scratch_space_and_a_claim_is_not_left_for_either() {
    let Some(cluster) = node() else { return };
    let folder = scratch("host");
    let storage = format!(
        "{{/host: {{hostPath: {0}}}, /seen: {{hostPath: {0}, readOnly: true}}, /fast: {{emptyDir: {{medium: Memory}}}}, /data: {{size: 1Gi, class: $NS}}}}",
        folder.display()
    );
    let project = project(
        cluster,
        &yaml(&format!(
            "  web: {{type: k8s.apps.workload.v1, args: {{spec: QUICK, storage: {storage}, container: {{image: 'BUSYBOX', command: [sleep, '9999']}}}}}}"
        )),
    );
    cluster.volume(&project.namespace);
    project.apply();
    let script =
        "echo kept >/host/file; cat /seen/file; touch /seen/other 2>/dev/null || stat -fc %T /fast";
    assert_eq!(in_pod(cluster, &project, "web", script), "kept\ntmpfs\n");
    assert!(folder.join("file").exists());
    project.edit("{size: 1Gi, class: $NS}", "{emptyDir: {}}");
    project.run(&["apply", "--yes"]).fails().says("web-data");
}

#[test]
fn a_secret_can_be_optional_or_base64() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let instances = "  keys: {type: k8s.secret.v1, args: {stringData: {key: '${{ secrets.key }}', mail: '${{ secrets.mail }}'}}}
secrets: {key: {generate: base64, length: 16}, mail: {env: MAIL_TOKEN, optional: true}}";
    let project = project(cluster, &yaml(instances));
    let data = || {
        cluster
            .get("v1", "Secret", &project.namespace, "keys")
            .unwrap()["data"]
            .take()
    };
    project.apply();
    let key = project.run(&["secret", "get", "key"]).ok().stdout;
    assert_eq!(STANDARD.decode(key.trim()).unwrap().len(), 16);
    assert!(data()["mail"].is_null());
    project.set_env("MAIL_TOKEN", "hunter22");
    project
        .apply()
        .never_says("hunter22")
        .never_says("has changed");
    assert_eq!(data()["mail"], STANDARD.encode("hunter22"));

    project.set_env("MAIL_TOKEN", "");
    project.edit("'${{ secrets.mail }}'", "'smtp://${{ secrets.mail }}'");
    project
        .run(&["plan"])
        .fails()
        .says("`secrets.mail` has no value to put in this text");
}

/// The registry is busybox's web server, which asks for a password and has no image.
#[test]
fn the_kubelet_pulls_with_a_registrys_credentials() {
    let Some(cluster) = node() else { return };
    let host = format!("localhost:{}", cluster.node_port());
    let (_, port) = host.split_once(':').unwrap();
    let instances = format!(
        "  server:
    type: k8s.apps.workload.v1
    args:
      files: {{/etc/httpd.conf: '/:me:open-sesame'}}
      container: {{image: 'BUSYBOX', command: [httpd, -f, -p, '{port}', -h, /tmp]}}
      spec: {{template: {{spec: {{hostNetwork: true, terminationGracePeriodSeconds: 0}}}}}}
  login: {{type: k8s.registry.v1, args: {{host: '{host}', username: me, password: '${{{{ secrets.pull }}}}'}}}}
  web:
    type: k8s.apps.workload.v1
    dependsOn: server
    failAfter: 1s
    inputs: {{registries: login}}
    args: {{container: {{image: '{host}/web:1'}}}}
secrets: {{pull: {{env: PULL}}}}"
    );
    let project = project(cluster, &yaml(&instances));
    project.set_env("PULL", "wrong-one");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("401")
        .never_says("wrong-one");
    project.set_env("PULL", "open-sesame");
    project.edit("/web:1", "/web:2");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("web:2: not found");
    project.destroy();
}

#[test]
fn a_habit_from_compose_gets_the_right_hint() {
    for (args, container, words) in [
        ("", "command: npm run start", "no shell splits it"),
        (
            "",
            "entrypoint: [sh]",
            "Compose's `entrypoint` is `command` here",
        ),
        ("", "healthcheck: {test: 'true'}", "write `readinessProbe:"),
        ("", "restart: always", "always restarted"),
        ("restart: always", "", "always restarted"),
        ("", "user: 1000", "securityContext: {runAsUser"),
        (
            "user: 1000",
            "",
            "under `container`: write `securityContext",
        ),
        (
            "nodeSelector: {disk: ssd}",
            "",
            "`spec: {template: {spec: {nodeSelector: ...}}}`",
        ),
        ("serviceAccountName: a", "", "is a field of the pod"),
        ("", "tolerations: []", "is a field of the pod"),
        ("image: web", "", "is a field of `container`"),
    ] {
        let web = format!(
            "  web: {{type: k8s.apps.workload.v1, args: {{container: {{image: web, {container}}}, {args}}}}}"
        );
        offline(&yaml(&web)).run(&["validate"]).fails().says(words);
    }
}
