//! A failure is a failure.

use lodestate_testkit::{eventually, node, wait_for};

use super::{pod_of, project_of};

#[test]
fn a_script_stops_at_its_first_failing_command_and_its_job_tries_no_more() {
    let Some(cluster) = node() else { return };
    let project = project_of(
        cluster,
        r#"
  migrate:
    type: k8s.script.v1
    failAfter: 1s
    args: {image: "BUSYBOX", main: "echo before\nfalse | cat\necho reached-the-end"}
"#,
    );
    project.run(&["apply", "--yes"]).fails().says("before");
    eventually("the Job to end", || {
        let job = cluster.get("batch/v1", "Job", &project.namespace, "migrate");
        job.unwrap()["status"]["conditions"]
            .to_string()
            .contains("\"Failed\"")
    });
    project.edit("false | cat", "false || true");
    project.apply();
    project
        .run(&["logs", "migrate"])
        .ok()
        .says("reached-the-end");
    project.assert_no_changes();
}

#[test]
fn a_cron_job_whose_last_run_failed_is_degraded() {
    let Some(cluster) = node() else { return };
    let project = project_of(
        cluster,
        r#"
  nightly:
    type: k8s.apps.workload.v1
    args:
      kind: CronJob
      schedule: 0 3 1 1 *
      container: {image: "BUSYBOX", command: [sh, -c, "exit 3"]}
      spec: {jobTemplate: {spec: {backoffLimit: 0}}}
"#,
    );
    project.apply();
    project.run(&["status"]).ok();
    cluster
        .kubectl(&[
            "create",
            "job",
            "now",
            "--from=cronjob/nightly",
            "-n",
            &project.namespace,
        ])
        .ok();
    pod_of(cluster, &project, "nightly");
    eventually("the failure to show", || {
        project.run(&["status"]).contains("succe")
    });
    project.run(&["status"]).code(3).says("degraded");
}

#[test]
fn a_job_waits_for_what_it_uses_by_name_and_runs_again_only_when_that_changes() {
    let Some(cluster) = node() else { return };
    let job = r#"
  seed:
    type: k8s.apps.workload.v1
    args: {kind: Job, container: {image: "BUSYBOX", command: [echo, "$(WORD)"], environment: {WORD: {configMap: conf, key: word}}}}
"#;
    let project = project_of(cluster, job);
    cluster.create_namespace(&project.namespace);
    cluster.apply_yaml(&project.expand("{apiVersion: v1, kind: ConfigMap, metadata: {name: conf, namespace: $NS}, data: {word: first}}"));
    project.apply();
    let first = pod_of(cluster, &project, "seed");

    let conf =
        "  conf: {type: k8s.config-map.v1, args: {data: {word: '${{ vars.word }}'}}}\n  seed:";
    project.edit("  seed:", conf);
    project.run(&["apply", "--yes", "--adopt"]).ok();
    project.assert_no_changes();
    assert_eq!(pod_of(cluster, &project, "seed"), first);

    project.edit("word: first", "word: second");
    project.apply();
    assert_eq!(
        cluster.logs(&project.namespace, &pod_of(cluster, &project, "seed")),
        "second\n"
    );
    project.assert_no_changes();
}

#[test]
fn a_job_that_fails_unwatched_and_vanishes_is_not_taken_for_done() {
    let Some(cluster) = node() else { return };
    let job = r#"
  migrate:
    type: k8s.apps.workload.v1
    args: {kind: Job, container: {image: "BUSYBOX", command: ["false"]}, spec: {ttlSecondsAfterFinished: 0, backoffLimit: 0}}
"#;
    let project = project_of(cluster, job);
    project.run(&["apply", "--yes", "--no-wait"]).ok();
    eventually("the Job to go", || {
        let job = cluster.get("batch/v1", "Job", &project.namespace, "migrate");
        job.is_none() && project.run(&["status"]).contains("its last run failed")
    });
    project.run(&["status"]).code(3);
    project.run(&["plan"]).ok().says("create Job");
    project.run(&["apply", "--yes"]).fails();
}

#[test]
fn a_cron_job_that_keeps_no_failed_job_is_degraded_until_its_next_success() {
    let Some(cluster) = node() else { return };
    let project = project_of(
        cluster,
        r#"
  nightly:
    type: k8s.apps.workload.v1
    args:
      kind: CronJob
      schedule: 0 3 1 1 *
      container: {image: "BUSYBOX", command: [sh, -c, "test ${{ vars.word }} = first"]}
      spec: {failedJobsHistoryLimit: 0, jobTemplate: {spec: {backoffLimit: 0}}}
"#,
    );
    let namespace = project.namespace.as_str();
    let run = |word: &str, job: &str| {
        project
            .run(&["apply", "--yes", "--var", &format!("word={word}")])
            .ok();
        let create = [
            "create",
            "job",
            job,
            "--from=cronjob/nightly",
            "-n",
            namespace,
        ];
        cluster.kubectl(&create).ok();
    };
    run("first", "nightly-1");
    let succeeded = wait_for("the first success", || {
        let cron_job = cluster.get("batch/v1", "CronJob", namespace, "nightly")?;
        Some(
            cron_job["status"]["lastSuccessfulTime"]
                .as_str()?
                .to_owned(),
        )
    });
    run("second", "nightly-2");
    eventually("the failure to show without its Job", || {
        let job = cluster.get("batch/v1", "Job", namespace, "nightly-2");
        job.is_none() && project.run(&["status"]).contains("nightly-2, failed")
    });
    let status = project.run(&["status"]).code(3);
    status.says(&format!("it last succeeded at {succeeded}"));
    run("first", "nightly-3");
    eventually("its health", || {
        !project.run(&["status"]).contains("degraded")
    });
}
