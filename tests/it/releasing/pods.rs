//! Rollbacks of real pods.

use std::{fs, path::PathBuf};

use lodestate_testkit::{BUSYBOX, Cluster, Project, eventually, http_get, node, scratch};

use super::revisions;

/// A project on the node, whose pods can add lines to the file `/journal/lines`.
pub(super) struct Site {
    pub(super) cluster: &'static Cluster,
    pub(super) project: Project,
    pub(super) journal: PathBuf,
    port: u16,
}

/// Serves the var `word`, unless that is `bad`.
pub(super) const WEB: &str = r#"
  web:
    type: k8s.apps.workload.v1
    failAfter: 2s
    args:
      files: {/www/index.html: "${{ vars.word }}"}
      service: {type: NodePort, port: {port: 8080, nodePort: PORT}}
      spec: {template: {spec: {terminationGracePeriodSeconds: 0, volumes: [JOURNAL]}}}
      container:
        image: ${{ vars.image }}
        port: 8080
        volumeMounts: [{name: journal, mountPath: /journal}]
        command: [sh, -c, 'grep bad /www/index.html && exit 1; exec httpd -f -p 8080 -h /www']"#;

impl Site {
    pub(super) fn new(instances: &str) -> Option<Self> {
        let cluster = node()?;
        let site = Self {
            cluster,
            project: crate::project(cluster, ""),
            journal: scratch("journal"),
            port: cluster.node_port(),
        };
        let head = "name: $NAME
namespace: $NS
vars: {word: one, image: BUSYBOX}
secrets: {token: {env: TOKEN}}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}";
        site.project.set_env("TOKEN", "the-first-token");
        site.write("lodestate.yaml", &format!("{head}{instances}"));
        Some(site)
    }

    pub(super) fn write(&self, path: &str, text: &str) {
        let journal = self.journal.display();
        let volume = format!("{{name: journal, hostPath: {{path: {journal}}}}}");
        let text = text
            .replace("JOURNAL", &volume)
            .replace("BUSYBOX", BUSYBOX)
            .replace("PORT", &self.port.to_string());
        self.project.write(path, &text);
    }

    #[track_caller]
    pub(super) fn go(&self, line: &str) -> lodestate_testkit::Output {
        self.project.run(&Vec::from_iter(line.split(' ')))
    }

    pub(super) fn page(&self) -> Option<String> {
        http_get(&format!("http://{}:{}/", self.cluster.node_ip(), self.port))
    }

    #[track_caller]
    pub(super) fn answers(&self, word: &str) {
        eventually(word, || self.page().is_some_and(|it| it == word));
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let lines = fs::read_to_string(self.journal.join("lines")).unwrap_or_default();
        lines.lines().map(str::to_owned).collect()
    }

    pub(super) fn names(&self, api_version: &str, kind: &str) -> Vec<String> {
        let mut all = self
            .cluster
            .list(api_version, kind, &self.project.namespace);
        all.retain(|it| it["metadata"]["deletionTimestamp"].is_null());
        let names = all.iter().filter_map(|it| it["metadata"]["name"].as_str());
        names.map(str::to_owned).collect()
    }

    fn delete_pods(&self) {
        let namespace = &self.project.namespace;
        let line = ["delete", "pods", "--all", "-n", namespace];
        self.cluster.kubectl(&line).ok();
    }
}

#[test]
fn a_bad_release_is_rolled_back_while_the_old_one_serves_every_request() {
    let Some(site) = Site::new(WEB) else { return };
    site.go("apply -y").ok();
    site.go("apply -y --var word=two").ok();
    eventually("the old pod to go", || site.names("v1", "Pod").len() == 1);
    site.answers("two");

    let line = ["apply", "-y", "--var", "word=bad", "--rollback-on-failure"];
    let mut release = site.project.spawn(&line);
    while !release.has_exited() {
        assert!(site.page().is_some(), "{}", release.output());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    release
        .wait()
        .code(1)
        .says("exit code 1")
        .says("rolled back to revision 2");
    site.delete_pods();
    site.answers("two");

    site.go("rollback 1 -y").ok();
    site.answers("one");
    assert_eq!(
        revisions(&site.project)[2..],
        [
            "3 apply failed",
            "4 rollback succeeded",
            "5 rollback succeeded"
        ]
    );
}

#[test]
fn a_stuck_stateful_set_gets_a_new_pod_and_the_rollback_waits_for_it() {
    let Some(site) = Site::new(&WEB.replace("args:", "args:\n      kind: StatefulSet")) else {
        return;
    };
    site.go("apply -y").ok();
    site.go("apply -y --var word=bad").code(1);
    site.go("rollback -y").ok().says("web-0");
    let namespace = &site.project.namespace;
    let pod = site.cluster.get("v1", "Pod", namespace, "web-0").unwrap();
    assert_eq!(pod["status"]["containerStatuses"][0]["ready"], true);
    site.answers("one");
}

#[test]
fn a_client_that_is_rolled_back_still_gets_in_with_the_rotated_password() {
    let pair = r#"
  server:
    type: k8s.apps.workload.v1
    args:
      files: {/etc/httpd.conf: "/:app:${{ secrets.token }}", /www/index.html: welcome}
      spec: {template: {spec: {terminationGracePeriodSeconds: 0}}}
      container: {image: BUSYBOX, port: 8080, command: [httpd, -f, -p, "8080", -h, /www]}
  client:
    type: k8s.apps.workload.v1
    args:
      spec: {template: {spec: {terminationGracePeriodSeconds: 0}}}
      container:
        image: BUSYBOX
        command: [sleep, "999"]
        environment:
          WORD: ${{ vars.word }}
          URL: "http://app:${{ secrets.token }}@${{ server.service.host }}:8080/"
"#;
    let Some(site) = Site::new(pair) else { return };
    site.go("apply -y").ok();
    site.project.set_env("TOKEN", "the-second-token");
    site.go("apply -y --var word=two").ok();
    site.go("rollback -y").ok();
    eventually("the old client with the new password", || {
        let script = ["sh", "-c", "echo $WORD $URL $(wget -qO- $URL)"];
        let namespace = &site.project.namespace;
        let said = site.cluster.exec(namespace, "deployment/client", &script);
        said.contains("one http://app:the-second-token@") && said.contains("welcome")
    });
}

#[test]
fn no_job_runs_again_and_the_one_that_ran_since_is_named() {
    let job = r#"
  job:
    type: k8s.apps.workload.v1
    args:
      kind: Job
      spec: {backoffLimit: 0, template: {spec: {volumes: [JOURNAL]}}}
      container:
        image: BUSYBOX
        volumeMounts: [{name: journal, mountPath: /journal}]
        command: [sh, -c, "echo ${{ vars.word }} >> /journal/lines; test ${{ vars.word }} != bad"]"#;
    let Some(site) = Site::new(&format!("{job}{WEB}")) else {
        return;
    };
    site.go("apply -y").ok();
    site.go("apply -y --var word=two").ok();
    site.go("rollback -y")
        .ok()
        .says("cannot undo that revision 2 has run Job")
        .says("is not run again");
    site.answers("one");
    site.go("apply -y").ok();
    site.go("apply -y --var word=bad --rollback-on-failure")
        .code(1)
        .says("was rolled back");
    site.go("apply -y").ok();
    site.go("status").ok();
    assert_eq!(site.lines(), ["one", "two", "bad"]);
    site.go("rollback 1 -y --force=job").ok();
    assert_eq!(site.lines()[3..], ["one"]);
}

#[test]
fn after_a_run_that_died_in_a_hook_its_additions_go_and_only_rollback_hooks_run() {
    let app = "\n  app: {type: k8s.helm-chart.v1, args: {chart: {path: chart}}}";
    let Some(site) = Site::new(app) else { return };
    site.project.set_env("LODESTATE_LEASE_SECONDS", "2");
    let hook = |phase: &str, then: &str| {
        format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {phase}, annotations: {{helm.sh/hook: {phase}}}}},
              spec: {{template: {{spec: {{restartPolicy: Never, terminationGracePeriodSeconds: 0, volumes: [JOURNAL],
                containers: [{{name: hook, image: BUSYBOX, volumeMounts: [{{name: journal, mountPath: /journal}}],
                  command: [sh, -c, 'echo {phase} >> /journal/lines; {then}']}}] }} }} }} }}"
        )
    };
    let map = |name: &str, data: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {data} }}")
    };
    let write = |objects: &[String]| {
        let hooks = ["pre-upgrade", "pre-rollback", "post-rollback"].map(|it| hook(it, "true"));
        let all = [&hooks, objects].concat().join("\n---\n");
        site.write("chart/templates/all.yaml", &all);
    };
    site.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0}",
    );
    write(&[map("page", "{old: a}")]);
    site.go("apply -y").ok();
    write(&[
        map("page", "{old: a, new: b}"),
        map("added", "{}"),
        hook("post-upgrade", "sleep 999"),
    ]);
    let release = site.project.spawn(&["apply", "-y"]);
    eventually("the hook", || site.lines().len() == 2);
    release.kill();

    site.go("rollback -y").ok().says("may have run Job");
    let namespace = &site.project.namespace;
    let page = site.cluster.get("v1", "ConfigMap", namespace, "page");
    assert_eq!(page.unwrap()["data"], serde_json::json!({"old": "a"}));
    assert!(!site.names("v1", "ConfigMap").contains(&"added".into()));
    assert!(
        !site
            .names("batch/v1", "Job")
            .contains(&"post-upgrade".into())
    );
    assert_eq!(
        site.lines(),
        [
            "pre-upgrade",
            "post-upgrade",
            "pre-rollback",
            "post-rollback"
        ]
    );
}

#[test]
fn a_release_that_someone_has_undone_by_hand_does_not_count_as_recovered() {
    let Some(site) = Site::new(WEB) else { return };
    site.go("apply -y").ok();
    site.go("apply -y --var word=bad1").code(1);
    for verb in ["undo", "status"] {
        let line = [
            "rollout",
            verb,
            "deployment/web",
            "-n",
            &site.project.namespace,
        ];
        site.cluster.kubectl(&line).ok();
    }
    site.go("apply -y --var word=bad2 --rollback-on-failure")
        .code(1)
        .says("rolled back to revision 1");
}

#[test]
fn a_release_that_only_came_up_late_counts_as_recovered() {
    let waiting = "until test -e /journal/go; do sleep 0.1; done; exec httpd";
    let Some(site) = Site::new(&WEB.replace("exec httpd", waiting)) else {
        return;
    };
    site.go("apply -y --timeout 2s").code(1);
    fs::write(site.journal.join("go"), "").unwrap();
    eventually("the release", || site.go("status").contains("1/1"));
    site.go("apply -y --var word=two").ok();
    assert_eq!(revisions(&site.project)[0], "1 apply recovered");
}

#[test]
fn a_release_that_has_failed_on_a_new_credential_gets_the_old_one_back() {
    let guarded = WEB.replace("grep bad", "test $DB_PASSWORD = right || exit 1; grep bad");
    let Some(site) = Site::new(&format!(
        "{guarded}\n        environment: {{DB_PASSWORD: right}}"
    )) else {
        return;
    };
    site.go("apply -y").ok();
    site.project.edit("DB_PASSWORD: right", "DB_PASSWORD: typo");
    site.go("apply -y --rollback-on-failure")
        .code(1)
        .says("rolled back to revision 1");
}
