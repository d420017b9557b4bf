//! Runs that are killed, and servers that lose power, in the middle of a step.

use lodestate_testkit::{Running, Server, eventually};

use crate::scene::{Scene, assert_bare, assert_serves};

/// Starts a run, and gives it once `sign` succeeds on `server`.
#[track_caller]
fn run_until(scene: &Scene, command: &str, server: &Server, sign: &str) -> Running {
    let mut running = scene.project.spawn(&[command, "--yes"]);
    eventually(sign, || {
        assert!(
            !running.has_exited(),
            "before `{sign}`: {}",
            running.output()
        );
        server.sh(sign).exit_code == Some(0)
    });
    running
}

#[test]
fn a_run_that_is_cut_off_at_any_step_converges() {
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    scene.add_web("web", None);
    scene.expose("web");
    let running = run_until(&scene, "apply", two, "ls /var/lib/dpkg/updates/0*");
    two.power_off();
    running.wait().fails().says("two");
    two.boot();
    for sign in [
        "ls /usr/local/bin/kubelet*",
        "ls /etc/lodestate/marks/image-*",
    ] {
        run_until(&scene, "apply", one, sign).kill();
    }

    // This ends kubeadm too, which a killed run does not.
    let running = run_until(
        &scene,
        "apply",
        one,
        "ls /etc/kubernetes/manifests/etcd.yaml",
    );
    one.power_off();
    running.wait().fails().says("one");
    one.boot();

    run_until(&scene, "apply", one, "pgrep -f '^kubeadm init'").kill();
    let authority = "cat /etc/kubernetes/pki/ca.crt";
    eventually("the end of kubeadm", || {
        one.read("cat /etc/lodestate/marks/stage") == "member"
    });
    let made = one.read(authority);
    run_until(
        &scene,
        "apply",
        two,
        "grep joining /etc/lodestate/marks/stage",
    )
    .kill();
    run_until(&scene, "apply", one, "kubectl get namespace web").kill();
    scene.run(&["apply", "--yes"]).ok();
    scene.project.assert_no_changes();
    assert_eq!(one.read(authority), made);
    assert_serves(one, "web");
    let status = scene.run(&["status", "--json"]).json();
    assert_eq!(status["nodes"].as_array().unwrap().len(), 2);

    run_until(
        &scene,
        "destroy",
        two,
        "grep leaving /etc/lodestate/marks/stage",
    )
    .kill();
    run_until(
        &scene,
        "destroy",
        one,
        "grep leaving /etc/lodestate/marks/stage",
    )
    .kill();
    scene.run(&["destroy", "--yes"]).ok();
    assert_bare(one);
    assert_bare(two);
    scene.plan().ok().says("create Node srv1");
}
