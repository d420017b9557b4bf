//! Backups of PostgreSQL, and what can go wrong with them.

use std::{fs, process::Command};

use lodestate_testkit::{eventually, node, spawn, tool};
use serde_json::json;

use super::{
    KEY, REPOSITORY, back_up,
    postgresql::{query, rows, shop},
    repository, restic, secret_output, shell, snapshots, truncated, with_data,
};

const WIRED: &str = "inputs: {resticRepo: backups},";

#[test]
fn a_restore_leaves_exactly_the_snapshot_or_else_the_old_data() {
    let Some(cluster) = node() else { return };
    let Some(image) = cluster.load_postgresql() else {
        return;
    };
    let project = with_data(cluster, &(shop(&image, WIRED) + REPOSITORY));
    cluster.volume(&project.namespace);
    let repository = repository(cluster, &project);
    project.apply();
    project.assert_no_changes();
    project
        .run(&["status"])
        .ok()
        .says("no backup since it was created");
    for instance in ["orders-db", "backups"] {
        let refused = project.run(&["restore", instance, "--yes"]).fails();
        refused.says("that it is wired to, name `postgres`");
    }
    let refused = project
        .run(&["terminal", "orders-db", "--", "true"])
        .fails();
    refused.says("no running pod of its own; it uses `postgres`");
    let admin = |sql: &str| shell(&project, "postgres", &format!("psql -XAtqc \"{sql}\""));
    query(&project, "", "CREATE TABLE items AS SELECT generate_series(1, 3); ALTER DATABASE \"orders-db\" SET search_path = public, extra").ok();
    admin("CREATE DATABASE closed IS_TEMPLATE true").ok();
    // None of these may stop a backup or a restore.
    admin("CREATE DATABASE half_dropped").ok();
    admin("UPDATE pg_database SET datconnlimit = -2 WHERE datname = 'half_dropped'").ok();
    admin("CREATE SUBSCRIPTION feed CONNECTION 'host=nowhere' PUBLICATION all_rows WITH (connect = false)").ok();
    query(&project, "", "REVOKE ALL ON SCHEMA public FROM PUBLIC; CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM public.items'; CREATE MATERIALIZED VIEW totals AS SELECT total()").ok();
    admin("CREATE ROLE reader; REVOKE ALL ON DATABASE closed FROM PUBLIC; GRANT CONNECT ON DATABASE closed TO reader").ok();
    let grants = || {
        admin(
            "SELECT datname, datacl FROM pg_database WHERE datname ~ 'closed|postgres' ORDER BY 1",
        )
        .ok()
        .stdout
    };
    let granted = grants();
    let good = back_up(&project, "postgres");
    project.run(&["status"]).ok().says("last backup ");

    // This one can be dumped, and not loaded.
    query(&project, "", "INSERT INTO items VALUES (4); CREATE TABLE later AS SELECT 1 AS a; ALTER TABLE later ADD CHECK (current_database() = 'orders-db')").ok();
    let bad = back_up(&project, "postgres");
    let cut = truncated(&project, &repository, &good, "postgres");
    for (id, words) in [(&bad, "violates check constraint"), (&cut, "end of file")] {
        project
            .run(&["restore", "postgres", "--yes", "--snapshot", id])
            .fails()
            .says(words);
        assert_eq!(rows(&project), "1\n2\n3\n4\n");
    }
    project
        .run(&["restore", "postgres", "--snapshot", &good])
        .fails()
        .says("pass --yes");

    // Since the snapshot: a new password, a new app, and a database that was made by hand.
    admin("CREATE DATABASE by_hand").ok();
    admin("ALTER DATABASE closed IS_TEMPLATE false").ok();
    admin("DROP DATABASE closed").ok();
    project.edit(
        "  orders:\n",
        "  new-db: {type: postgresql.database.v1, inputs: {connection: postgres}}\n  orders:\n",
    );
    project
        .run(&["secret", "rotate", "orders-db", "--yes"])
        .ok();
    let _session = project.spawn(&[
        "terminal",
        "postgres",
        "--",
        "psql",
        "orders-db",
        "-c",
        "SELECT pg_sleep(999)",
    ]);
    project
        .run(&["restore", "postgres", "--yes", "--snapshot", &good])
        .ok();
    assert_eq!(rows(&project), "1\n2\n3\n");
    assert_eq!(grants(), granted);
    query(&project, "", "SHOW search_path")
        .ok()
        .says("public, extra");
    query(&project, "", "TABLE later")
        .fails()
        .says("does not exist");
    let left = admin("SELECT count(*) FROM pg_database WHERE datname ~ 'by_hand|lodestate'");
    assert_eq!(left.ok().stdout, "0\n");
    let new = secret_output(&project, "new-db.connection.url");
    query(&project, &new, "SELECT 1").ok();
    query(
        &project,
        &new.replace("5432/new-db", "5432/orders-db"),
        "SELECT 1",
    )
    .fails()
    .says("permission denied");
    project.assert_no_changes();

    // A dump that dies leaves no snapshot, expires none, and shows.
    let before = snapshots(&project, "postgres");
    let _lock = project.spawn(&[
        "terminal",
        "postgres",
        "--",
        "psql",
        "orders-db",
        "-c",
        "BEGIN; LOCK items; SELECT pg_sleep(999)",
    ]);
    eventually("the lock", || {
        admin("SELECT query FROM pg_stat_activity").contains("LOCK items")
    });
    let backup = project.spawn(&["backup", "postgres"]);
    let kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pg_dump' AND wait_event_type = 'Lock'";
    let is_waiting = kill.replace("pg_terminate_backend(pid)", "true");
    eventually("the dump to wait", || admin(&is_waiting).stdout == "t\n");
    project
        .run(&["backup", "postgres", "--timeout", "2s"])
        .fails()
        .says("this backup is still running");
    admin(kill).ok();
    backup.wait().fails().says("pg_dump: error");
    assert_eq!(snapshots(&project, "postgres"), before);
    project
        .run(&["status"])
        .code(3)
        .says("failed, and it last succeeded");
}

#[test]
fn snapshots_in_s3_outlive_their_cluster_and_are_never_expired_by_an_empty_database() {
    let Some(cluster) = node() else { return };
    let Some(image) = cluster.load_postgresql() else {
        return;
    };
    let s3 = format!(
        "  s3:
    type: k8s.apps.workload.v1
    args:
      storage: {{/data: {{emptyDir: {{}}}}}}
      container: {{image: '{}', command: [rclone, serve, s3, /data, --addr, ':9000', --auth-key, 'test-id,hush-s3'], port: 9000}}
      spec: QUICK",
        cluster.load_tool("rclone")
    );
    let storage = with_data(cluster, &s3);
    storage.apply();
    let bucket = format!(
        "s3: {{endpoint: 'http://s3.{}.svc.cluster.local:9000', bucket: backups, path: /shop/, accessKeyId: test-id, secretAccessKey: hush-s3}}",
        storage.namespace
    );
    let in_s3 = REPOSITORY
        .replace("storage: {size: 1Gi, class: $NS-repo}", &bucket)
        .replace("last: 2", "last: 1");
    let cache = format!(
        "  cache: {{type: k8s.apps.valkey.v1, {WIRED} args: {{image: '{}'}}}}\n",
        cluster.load_valkey()
    );
    let project = with_data(cluster, &[shop(&image, WIRED), cache, in_s3].concat());
    cluster.volume(&project.namespace);
    project.apply().never_says("hush");
    query(&project, "", "CREATE TABLE items AS SELECT 7").ok();
    let [others, old] = ["cache", "postgres"].map(|it| back_up(&project, it));

    // Nothing is left but the bucket and its password.
    project.run(&["destroy", "--yes", "--delete-data"]).ok();
    fs::remove_file(project.dir().join("lodestate.lock")).unwrap();
    eventually("the namespace to go", || {
        cluster
            .get("v1", "Namespace", "", &project.namespace)
            .is_none()
    });
    cluster.volume(&project.namespace);
    project.set_env("KEY", "hush-wrong");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("this is not its password");
    project.set_env("KEY", KEY);
    project.apply();
    back_up(&project, "postgres");
    let empty = back_up(&project, "postgres");
    assert_eq!(snapshots(&project, "postgres"), [&*old, &*empty]);
    project
        .run(&["restore", "postgres", "--yes"])
        .fails()
        .says(&format!("the last from before is snapshot {old}"))
        .says(&format!("the last since is snapshot {empty}"));
    project
        .run(&["restore", "postgres", "--yes", "--snapshot", &others])
        .fails()
        .says("has no snapshot");
    project
        .run(&["restore", "postgres", "--yes", "--snapshot", &old])
        .ok();
    assert_eq!(rows(&project), "7\n");
}

#[test]
fn a_repository_changes_its_key_and_a_live_lock_is_respected() {
    let Some(cluster) = node() else { return };
    let cache = format!(
        "  cache: {{type: k8s.apps.valkey.v1, {WIRED} args: {{image: '{}', backupSchedule: '0 0 1 1 *'}}}}\n",
        cluster.load_valkey()
    );
    let project = with_data(cluster, &(cache + REPOSITORY));
    let repository = repository(cluster, &project);
    project.set_env("KEY", "hush-first");
    project.apply();
    let first = back_up(&project, "cache");
    project.set_env("KEY", KEY);
    project
        .apply()
        .says("gets a new password")
        .never_says("hush");
    project.assert_no_changes();
    restic(&project, &repository, &["snapshots"])
        .ok()
        .says(&first);
    assert_eq!(fs::read_dir(repository.join("keys")).unwrap().count(), 1);

    // Someone else's backup is under way, or has just been killed.
    let mut other = Command::new(tool("restic"));
    other
        .env("RESTIC_PASSWORD", KEY)
        .args(["backup", "--stdin", "--no-cache", "--repo"]);
    let other = spawn(other.arg(&repository));
    let locks = || fs::read_dir(repository.join("locks")).unwrap().count();
    eventually("its lock", || locks() == 1);
    project
        .run(&["backup", "cache"])
        .ok()
        .says("expire with a later backup");
    assert_eq!(locks(), 1);
    other.kill();

    // A hung backup ends at its deadline.
    project.edit("backupSchedule:", "backupTimeout: 1s, backupSchedule:");
    project.apply();
    project
        .run(&["backup", "cache"])
        .fails()
        .says("DeadlineExceeded");
    for job in cluster
        .list("batch/v1", "Job", &project.namespace)
        .iter()
        .filter(|it| it["metadata"]["name"] != "backups")
    {
        cluster.delete(
            "batch/v1",
            "Job",
            &project.namespace,
            job["metadata"]["name"].as_str().unwrap(),
        );
    }
    let long_ago = json!({"status": {"lastSuccessfulTime": "2020-01-02T00:00:00Z"}});
    cluster.patch(
        "batch/v1",
        "CronJob",
        &project.namespace,
        "cache-backup/status",
        &long_ago,
    );
    eventually("it to be overdue", || {
        project
            .run(&["status"])
            .contains("the backup of 2021-01-01 at 00:00 UTC is overdue")
    });
    project.run(&["status"]).code(3);
}

#[test]
fn a_preview_adds_a_key_to_its_repository_and_removes_none() {
    let Some(cluster) = node() else { return };
    let project = with_data(
        cluster,
        &format!("{REPOSITORY}environments: {{pr-*: {{}}}}"),
    );
    let repository = repository(cluster, &project);
    for key in [KEY, "hush-second"] {
        project.set_env("KEY", key);
        project.run(&["apply", "--yes", "-e", "pr-1"]).ok();
    }
    assert_eq!(fs::read_dir(repository.join("keys")).unwrap().count(), 2);
}
