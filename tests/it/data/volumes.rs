//! Backups of a workload's storage.

use std::{fs, path::Path, process::Command};

use lodestate_testkit::{eventually, node, run};
use serde_json::json;

use super::{REPOSITORY, back_up, repository, shell, snapshots, with_data};

/// Every file with its owner, mode and content.
fn content(volume: &Path) -> String {
    let script = r"find . -mindepth 1 -printf '%p %U:%G %m %l\n' | sort; find . -type f | sort | xargs -d '\n' cat";
    run(Command::new("sh").args(["-c", script]).current_dir(volume))
        .ok()
        .stdout
}

#[test]
fn a_restore_gives_back_every_file_and_leaves_no_other() {
    let Some(cluster) = node() else { return };
    let app = "  app:
    type: k8s.apps.workload.v1
    inputs: {resticRepo: backups}
    args:
      storage: {/data: CLAIM, /tmp: {emptyDir: {}}}
      container: {image: 'BUSYBOX', command: [sleep, '9999']}
      spec: QUICK
";
    let project = with_data(cluster, &format!("{app}{REPOSITORY}"));
    let volume = cluster.volume(&project.namespace);
    let repository = repository(cluster, &project);
    project.apply();
    let write = |script: &str| shell(&project, "app", &format!("cd /data; {script}")).ok();
    write(
        "mkdir -p 'a b/c'; echo 1 >'a b/c/-d'; echo 2 >.hidden; ln -s nowhere link; chown -R 1234:5 'a b'; chmod 700 'a b'",
    );
    let wanted = content(&volume);
    back_up(&project, "app");
    let kept = [(); 2].map(|()| back_up(&project, "app"));
    assert_eq!(snapshots(&project, "app"), kept);

    // The same claim under another spelling is the same volume.
    let sized = project.read("lodestate.yaml");
    project.edit(
        &project.expand("/data: {size: 1Gi, class: $NS}"),
        "/data: {claim: app-data}",
    );
    project.apply();
    write("rm -r 'a b'; echo 3 >.hidden; echo 4 >.later");
    project.run(&["restore", "app", "--yes"]).ok();
    assert_eq!(content(&volume), wanted);
    project.assert_no_changes();
    project.set_yaml(&sized);
    project.apply();

    // As if a restore had been killed while the workload was stopped.
    let stopped = json!({"metadata": {"annotations": {"lodestate.dev/stopped-for-restore": "1"}}, "spec": {"replicas": 0}});
    cluster.patch("apps/v1", "Deployment", &project.namespace, "app", &stopped);
    project
        .run(&["status"])
        .code(3)
        .says("a restore has stopped it");
    project.run(&["restore", "app", "--yes"]).ok();
    write("echo 5 >.later");
    project.run(&["status"]).ok();

    // A swap that cannot move a file puts the others back.
    let latest = content(&volume);
    let stuck = |flag| run(Command::new("chattr").arg(flag).arg(volume.join(".later"))).ok();
    stuck("+i");
    let restored = project.run(&["restore", "app", "--yes"]);
    stuck("-i");
    restored.fails().says("The swap is undone");
    assert_eq!(content(&volume), latest);
    project.apply();

    let mut user = project.spawn(&["run", "app", "--", "sh", "-c", "echo here; sleep 999"]);
    user.wait_until_says("here");
    project
        .run(&["restore", "app", "--yes"])
        .fails()
        .says("mounts a volume of `app` too");
    user.kill();
    eventually("its pod to end", || {
        let pods = cluster.list("v1", "Pod", &project.namespace);
        pods.iter()
            .filter(|it| it["status"]["phase"] == "Running")
            .count()
            == 1
    });
    fs::remove_dir_all(repository.join("index")).unwrap();
    project.run(&["restore", "app", "--yes"]).fails();
    assert_eq!(content(&volume), latest);
}
