//! Databases, backups, and the commands for every day, against the real programs in real pods.

mod daily;
mod declared;
mod designer;
mod postgresql;
mod restoring;
mod sharing;
mod valkey;
mod volumes;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use lodestate_testkit::{BUSYBOX, Cluster, Output, Project, run, tool};
use serde_json::Value;

use crate::{manifests::HEAD, project};

const KEY: &str = "hush-backups";
/// A repository on a claim of the class `$NS-repo`.
const REPOSITORY: &str = "  backups:
    type: restic.repository.v1
    args: {storage: {size: 1Gi, class: $NS-repo}, password: '${{ secrets.key }}', image: RESTIC, retention: {last: 2}}
";

/// A project of these instances, in which `CLAIM` stands for a claim's details and `QUICK` for a
/// `spec` whose pods stop at once.
fn with_data(cluster: &Cluster, instances: &str) -> Project {
    let instances = instances
        .replace("CLAIM", "{size: 1Gi, class: $NS}")
        .replace(
            "QUICK",
            "{minReadySeconds: 0, template: {spec: {terminationGracePeriodSeconds: 0}}}",
        )
        .replace("BUSYBOX", BUSYBOX)
        .replace("RESTIC", &cluster.load_tool("restic"));
    let project = project(
        cluster,
        &format!("secrets:\n  key: {{env: KEY}}\n{HEAD}{instances}"),
    );
    project.set_env("KEY", KEY);
    project
}

/// Adds the volume of [`REPOSITORY`].
fn repository(cluster: &Cluster, project: &Project) -> PathBuf {
    cluster.volume(&format!("{}-repo", project.namespace))
}

/// Runs restic on this machine, in the project's folder.
fn restic(project: &Project, repository: &Path, args: &[&str]) -> Output {
    let mut restic = Command::new(tool("restic"));
    restic
        .env("RESTIC_PASSWORD", KEY)
        .current_dir(project.dir());
    run(restic
        .args(["--no-cache", "--repo"])
        .arg(repository)
        .args(args))
}

/// What a shell script prints in an instance's pod.
fn shell(project: &Project, instance: &str, script: &str) -> Output {
    project.run(&["terminal", instance, "--", "sh", "-c", script])
}

#[track_caller]
fn back_up(project: &Project, instance: &str) -> String {
    let made = project.run(&["backup", instance, "--json"]).ok().json();
    made["snapshot"].as_str().unwrap().to_owned()
}

/// The ids of an instance's snapshots as restic shows them, oldest first.
#[track_caller]
fn snapshots(project: &Project, instance: &str) -> Vec<String> {
    let listed = project
        .run(&["backup", instance, "--list", "--json"])
        .ok()
        .json();
    let short = |it: &Value| it["id"].as_str().unwrap()[..8].to_owned();
    listed["snapshots"]
        .as_array()
        .unwrap()
        .iter()
        .map(short)
        .collect()
}

/// Puts a copy of a database's snapshot into the repository, with each of its dumps cut short.
#[track_caller]
fn truncated(project: &Project, repository: &Path, id: &str, instance: &str) -> String {
    restic(project, repository, &["restore", id, "--target", "."]).ok();
    let cut =
        "for file in backup/*.dump backup/*.rdb; do [ ! -e $file ] || truncate -s -60 $file; done";
    run(Command::new("sh")
        .args(["-c", cut])
        .current_dir(project.dir()))
    .ok();
    let host = format!("{}/{instance}", project.name);
    let saved = restic(
        project,
        repository,
        &["backup", "backup", "--host", &host, "--quiet", "--json"],
    );
    saved.ok().json()["snapshot_id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[track_caller]
fn secret_output(project: &Project, path: &str) -> String {
    let output = project.run(&["output", path, "--show-secrets"]);
    output.ok().stdout.trim().to_owned()
}
