//! `beforeRollout`, with real pods. Each migration adds a line to the journal.

use std::fs;

use lodestate_testkit::eventually;

use super::pods::{Site, WEB};
use crate::scene::workload;

const SECOND: &str = "--var image=lab.test/busybox:2";

/// Its migration waits while the journal has a file `hold`, and fails if it has one `fail`.
fn site() -> Option<Site> {
    let migration = r#"
        environment: {TOKEN: "${{ secrets.token }}"}
      beforeRollout:
        command:
          - sh
          - -c
          - |
            echo $(cat /www/index.html) $TOKEN >> /journal/lines
            httpd -p 8080 -h /bin
            while test -e /journal/hold; do sleep 0.1; done
            test ! -e /journal/fail || { echo "no such column, with $TOKEN"; exit 3; }
"#;
    let site = Site::new(&format!("{WEB}{migration}"))?;
    site.cluster.load_busybox_as("lab.test/busybox:2");
    Some(site)
}

#[test]
fn a_migration_runs_once_for_each_new_image_and_never_on_a_rollback() {
    let Some(site) = site() else { return };
    site.go("apply -y").ok().says("before-rollout");
    site.project.assert_no_changes();
    site.go("apply -y --var word=two").ok();
    assert_eq!(site.lines(), ["one the-first-token"]);

    let release = format!("apply -y --var word=three {SECOND}");
    site.go(&release).ok();
    site.go("rollback -y")
        .ok()
        .says("cannot undo that revision 3 has run Job");
    site.answers("two");
    site.go(&release).ok();
    site.answers("three");
    assert_eq!(
        site.lines(),
        ["one the-first-token", "three the-first-token"]
    );
    assert_eq!(site.names("batch/v1", "Job"), [""; 0]);
}

#[test]
fn a_failed_migration_is_shown_tried_once_and_leaves_the_old_version_serving() {
    let Some(site) = site() else { return };
    site.go("apply -y").ok();
    site.answers("one");
    let namespace = &site.project.namespace;
    let spec = || {
        let web = site.cluster.get("apps/v1", "Deployment", namespace, "web");
        web.unwrap()["spec"].take()
    };
    let before = spec();
    fs::write(site.journal.join("fail"), "").unwrap();
    let release = format!("apply -y --var word=two {SECOND}");
    site.go(&release)
        .code(1)
        .says("no such column")
        .never_says("the-first-token");
    assert_eq!(site.lines().len(), 2);
    assert_eq!(spec(), before);
    assert_eq!(site.page().unwrap(), "one");

    site.go(&format!("{release} --rollback-on-failure"))
        .code(1)
        .says("rolled back to revision 1");
    assert_eq!(site.lines().len(), 3);
    assert_eq!(site.names("batch/v1", "Job"), [""; 0]);
    site.project.assert_no_changes();

    fs::remove_file(site.journal.join("fail")).unwrap();
    site.go(&release).ok();
    site.answers("two");
    assert_eq!(site.lines().len(), 4);
}

#[test]
fn a_migration_takes_no_traffic_and_one_that_a_killed_run_left_is_waited_for() {
    let Some(site) = site() else { return };
    site.project.set_env("LODESTATE_LEASE_SECONDS", "2");
    site.go("apply -y").ok();
    site.answers("one");
    fs::write(site.journal.join("hold"), "").unwrap();
    // `--no-wait` is about readiness: new pods must still not start before the migration ends.
    let line = format!("apply -y --no-wait --var word=two {SECOND}");
    let line = Vec::from_iter(line.split(' '));
    let first = site.project.spawn(&line);
    eventually("the migration", || site.lines().len() == 2);
    first.kill();

    let mut second = site.project.spawn(&line);
    second.wait_until_says("which an earlier run has started");
    for _ in 0..30 {
        assert_eq!(site.page().unwrap(), "one");
    }
    fs::remove_file(site.journal.join("hold")).unwrap();
    second.wait().ok();
    site.answers("two");
    assert_eq!(site.lines().len(), 2);
}

#[test]
fn a_rollback_lets_a_slow_migration_finish_and_its_success_is_remembered() {
    let Some(site) = site() else { return };
    site.go("apply -y").ok();
    fs::write(site.journal.join("hold"), "").unwrap();
    let release = format!("apply -y --var word=two {SECOND}");
    site.go(&format!("{release} --timeout 10s --rollback-on-failure"))
        .code(1)
        .says("is still running");
    site.go("rollback 2 -y")
        .code(1)
        .says("has not migrated `web`");
    eventually("the migration", || site.lines().len() == 2);
    fs::remove_file(site.journal.join("hold")).unwrap();
    let namespace = &site.project.namespace;
    eventually("its end", || {
        let job = site
            .cluster
            .get("batch/v1", "Job", namespace, "web-before-rollout");
        job.unwrap()["status"]["completionTime"].is_string()
    });

    site.go("apply -y --var word=three").ok();
    assert_eq!(site.names("batch/v1", "Job"), [""; 0]);
    site.go(&release).ok();
    site.answers("two");
    assert_eq!(site.lines().len(), 2);
}

#[test]
fn a_migration_that_cannot_work_is_an_error_at_its_line() {
    for (args, cause) in [
        (
            "kind: Job, beforeRollout: {command: [up]}",
            "does not roll out",
        ),
        ("beforeRollout: {command: []}", "the command is empty"),
        ("beforeRollout: {command: [up], container: x}", "only `web`"),
        (
            "kind: StatefulSet, storage: {/data: 1Gi}, beforeRollout: {command: [up]}",
            "a volume of its own",
        ),
    ] {
        let web = workload("web", &format!("container: {{image: web}}, {args}"));
        let head = "name: a\ndefaults: {k8sCluster: cluster}\ninstances:\n  cluster: {type: k8s.existing-cluster.v1}";
        crate::offline(&format!("{head}\n  {web}"))
            .run(&["validate"])
            .code(1)
            .says(cause)
            .says("lodestate.yaml:5");
    }
}
