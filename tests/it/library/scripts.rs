//! Scripts in real pods.

use lodestate_testkit::{eventually, node, wait_for};

use super::{pod_of, pods_of, project_of};

/// The image has no package manager and no mirror is in reach, so `/scripts/apk` reports
/// what it is asked.
const SCRIPTS: &str = r##"
  ordered:
    type: k8s.script.v1
    args:
      image: BUSYBOX
      environment: {PATH: "/scripts:/bin"}
      files: {apk: "#!/bin/sh\nshift 3; echo install $*"}
      environments: [{setupScripts: {shared: echo shared setup}, packages: [a]}]
      cleanupScripts: {first: echo cleanup; false, second: echo second cleanup}
      main: echo main
      setupScripts: {own: echo own setup}
      packages: ["b; echo injected"]
      preInstallScripts: {repository: echo pre-install}
      preInstallPackages: [early]
  failing:
    type: k8s.script.v1
    wait: false
    args: {image: "BUSYBOX", main: exit 7, cleanupScripts: {tidy: echo cleanup}, spec: {backoffLimit: 0}}
  unprepared:
    type: k8s.script.v1
    wait: false
    args:
      image: BUSYBOX
      setupScripts: {broken: exit 3}
      main: echo main
      cleanupScripts: {tidy: echo cleanup}
      spec: {backoffLimit: 0}
  stopped:
    type: k8s.script.v1
    wait: false
    args:
      image: BUSYBOX
      main: trap 'sleep 1; echo stopping; exit 9' TERM; echo started; while true; do sleep 9999; done
      cleanupScripts: {tidy: kill -TERM 1; sleep 1; echo cleanup}
      spec: {backoffLimit: 0}
"##;

#[test]
fn steps_run_in_order_and_cleanup_runs_once_however_it_ends() {
    let Some(cluster) = node() else { return };
    let project = project_of(cluster, SCRIPTS);
    project.apply();
    let logs = |name| cluster.logs(&project.namespace, &pod_of(cluster, &project, name));
    let ending = |name| {
        let status = "/status/containerStatuses/0/state/terminated/exitCode";
        let code = wait_for("the script to end", || {
            pods_of(cluster, &project, name)
                .first()?
                .pointer(status)?
                .as_i64()
        });
        let said = logs(name);
        let own = said
            .lines()
            .filter(|line| !line.contains("ended with status") && *line != "Terminated");
        (code, own.collect::<Vec<_>>().join(", "))
    };

    let steps = "install early, pre-install, install a b; echo injected, shared setup, own setup, main, cleanup, second cleanup";
    assert_eq!(ending("ordered"), (0, steps.to_owned()));
    assert_eq!(ending("failing"), (7, "cleanup".to_owned()));
    assert_eq!(ending("unprepared"), (3, "cleanup".to_owned()));

    eventually("the script to start", || {
        logs("stopped").contains("started")
    });
    eventually("its sleep", || {
        cluster
            .exec(
                &project.namespace,
                &pod_of(cluster, &project, "stopped"),
                &["ps"],
            )
            .contains("sleep 9999")
    });
    cluster
        .exec(
            &project.namespace,
            &pod_of(cluster, &project, "stopped"),
            &["sh", "-c", "kill -TERM 1"],
        )
        .ok();
    assert_eq!(
        ending("stopped"),
        (9, "started, stopping, cleanup".to_owned())
    );
}
