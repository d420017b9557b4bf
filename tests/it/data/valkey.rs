//! Valkey, in each sort of persistence.

use lodestate_testkit::{Project, node};

use super::{REPOSITORY, back_up, repository, secret_output, shell, truncated, with_data};

#[track_caller]
fn keys(project: &Project) -> String {
    shell(project, "cache", "valkey-cli -e keys '*' | sort | xargs")
        .ok()
        .stdout
}

#[test]
fn every_key_is_there_after_a_change_of_persistence_a_rotation_and_a_restore() {
    let Some(cluster) = node() else { return };
    let cache = format!(
        "  cache: {{type: k8s.apps.valkey.v1, inputs: {{resticRepo: backups}}, args: {{image: '{}', storage: CLAIM, appendOnly: false}}}}\n",
        cluster.load_valkey()
    );
    let project = with_data(cluster, &(cache + REPOSITORY));
    cluster.volume(&project.namespace);
    let repository = repository(cluster, &project);
    project.apply();
    let set = |key: &str| {
        shell(
            &project,
            "cache",
            &format!("valkey-cli -e set {key} {}", "0123456789".repeat(9)),
        )
        .ok()
    };
    let lose_the_last_save = || {
        shell(
            &project,
            "cache",
            "valkey-cli -e config set shutdown-on-sigterm nosave",
        )
        .ok()
    };
    set("a");
    project.edit("appendOnly: false", "appendOnly: true");
    project.apply();
    set("b");
    shell(
        &project,
        "cache",
        "valkey-cli -e -n 1 hsetex session ex 9999 fields 1 name kept",
    )
    .ok();
    let snapshot = back_up(&project, "cache");
    set("c");

    let old = secret_output(&project, "cache.connection.url");
    project.run(&["secret", "rotate", "cache", "--yes"]).ok();
    let new = secret_output(&project, "cache.connection.url");
    let ping = |url: &str| {
        project.run(&[
            "run",
            "cache",
            "--",
            "env",
            "-u",
            "REDISCLI_AUTH",
            "valkey-cli",
            "-e",
            "-u",
            url,
            "ping",
        ])
    };
    ping(&new).ok().says("PONG");
    ping(&old).says("WRONGPASS");

    let cut = truncated(&project, &repository, &snapshot, "cache");
    project
        .run(&["restore", "cache", "--yes", "--snapshot", &cut])
        .fails()
        .says("cannot be read");
    assert_eq!(keys(&project), "a b c\n");
    project
        .run(&["restore", "cache", "--yes", "--snapshot", &snapshot])
        .ok();
    set("d");
    lose_the_last_save();
    project.run(&["restart", "cache"]).ok();
    assert_eq!(keys(&project), "a b d\n");
    shell(&project, "cache", "valkey-cli -e -n 1 hget session name")
        .ok()
        .says("kept");

    set("e");
    lose_the_last_save();
    project.edit("appendOnly: true", "appendOnly: false");
    project.apply();
    assert_eq!(keys(&project), "a b d e\n");
    project.assert_no_changes();
}
