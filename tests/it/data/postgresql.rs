//! Servers, the databases of apps, and their passwords.

use std::fs;

use lodestate_testkit::{Cluster, Moment, Output, Project, Proxy, eventually, node};

use super::{secret_output, shell, with_data};

/// A server with more `settings`, two databases, and an app that has the first.
pub(super) fn shop(image: &str, settings: &str) -> String {
    format!(
        "  postgres: {{type: k8s.apps.postgresql.v1, {settings} args: {{image: '{image}', storage: CLAIM, settings: {{log_statement: all}}}}}}
  orders-db: {{type: postgresql.database.v1, inputs: {{connection: postgres}}, args: {{extensions: [pg_trgm]}}}}
  billing-db: {{type: postgresql.database.v1, inputs: {{connection: postgres}}, args: {{database: \"bill'ing $(HOME) \\\"x\"}}}}
  orders:
    type: k8s.apps.workload.v1
    args:
      container: {{image: '{image}', command: [sleep, '9999'], environment: {{URL: '${{{{ orders-db.connection.url }}}}'}}}}
      spec: QUICK
"
    )
}

/// Runs `sql` from the app's pod, over the Service.
pub(super) fn query(project: &Project, url: &str, sql: &str) -> Output {
    let script =
        r#"until pg_isready -qd "${0:-$URL}"; do sleep 0.2; done; psql -XAtq "${0:-$URL}" -c "$1""#;
    project.run(&["terminal", "orders", "--", "sh", "-c", script, url, sql])
}

#[track_caller]
pub(super) fn rows(project: &Project) -> String {
    query(project, "", "SELECT * FROM items ORDER BY 1")
        .ok()
        .stdout
}

/// All that the namespace's pods have printed, and the specs of its Jobs and pods.
fn in_the_open(cluster: &Cluster, project: &Project) -> String {
    let pods = cluster.list("v1", "Pod", &project.namespace);
    let logs = pods.iter().map(|it| {
        cluster
            .kubectl(&[
                "logs",
                "-n",
                &project.namespace,
                it["metadata"]["name"].as_str().unwrap(),
            ])
            .stdout
    });
    format!(
        "{}{pods:?}{:?}",
        String::from_iter(logs),
        cluster.list("batch/v1", "Job", &project.namespace)
    )
}

#[test]
fn rows_survive_rotations_that_are_killed_and_a_destroy() {
    let Some(cluster) = node() else { return };
    let Some(image) = cluster.load_postgresql() else {
        return;
    };
    let project = with_data(cluster, &shop(&image, ""));
    cluster.volume(&project.namespace);
    let applied = project.apply();
    project.assert_no_changes();
    query(
        &project,
        "",
        "CREATE TABLE items AS SELECT similarity('a', 'a')",
    )
    .ok();
    let own = secret_output(&project, "orders-db.connection.url");
    let (server, _) = own.rsplit_once('/').unwrap();
    let others = secret_output(&project, "billing-db.connection.url");
    query(&project, &others, "SELECT current_database()")
        .ok()
        .says("bill'ing $(HOME) \"x");
    for database in ["postgres", others.rsplit('/').next().unwrap()] {
        query(&project, &format!("{server}/{database}"), "SELECT 1")
            .fails()
            .says("permission denied for database");
    }

    // One run is killed when it has stored the new value, and one when the Job is gone.
    let proxy = Proxy::new(cluster);
    for (instance, nth) in [("orders-db", 6), ("orders-db", 9), ("postgres", 7)] {
        let path = format!("{instance}.connection.url");
        let old = secret_output(&project, &path);
        project.set_env("LODESTATE_LEASE_SECONDS", "4");
        assert!(project.kill_at_write(
            &proxy,
            nth,
            Moment::After,
            &["secret", "rotate", instance, "--yes"]
        ));
        project.set_env("LODESTATE_LEASE_SECONDS", "15");
        project.apply();
        let new = secret_output(&project, &path);
        assert_ne!(old, new, "{instance} at write {nth}");
        query(&project, &new, "SELECT 1").ok();
        query(&project, &old, "SELECT 1")
            .fails()
            .says("password authentication failed");
        eventually("the old pod to go", || {
            query(&project, "", "TABLE items").stdout == "1\n"
        });
    }
    project.run(&["rollback", "1", "--yes"]).ok();
    assert_eq!(rows(&project), "1\n");
    let seen = in_the_open(cluster, &project);
    assert!(
        seen.contains("ALTER USER"),
        "the server logs every statement"
    );
    for instance in ["postgres", "orders-db", "billing-db"] {
        let password = secret_output(&project, &format!("{instance}.connection.password"));
        assert!(!seen.contains(&password) && !applied.contains(&password));
    }
    project.assert_no_changes();

    project
        .destroy()
        .says("it stands for the database orders-db");
    project.apply();
    assert_eq!(rows(&project), "1\n");
    project
        .run(&["destroy", "--yes", "--delete-data", "--no-wait"])
        .ok();
}

#[test]
fn a_database_is_data_and_no_empty_one_takes_its_place() {
    let Some(cluster) = node() else { return };
    let Some(image) = cluster.load_postgresql() else {
        return;
    };
    let project = with_data(cluster, &shop(&image, ""));
    let volume = cluster.volume(&project.namespace);
    project.apply();
    let first = project.read("lodestate.yaml");
    let refused = |old: &str, new: &str| {
        project.set_yaml(&first.replace(old, new));
        project.run(&["plan"]).fails()
    };
    refused("orders-db", "order-db").says("renamedFrom: orders-db");
    refused("{extensions:", "{database: other, extensions:")
        .says("the database orders-db stays behind");
    refused("{extensions:", "{user: other, extensions:").says("leave `user` as it was");
    refused(&image, "lab.test/postgres:39").says("PostgreSQL 39 cannot read the data");

    // As for a server that runs elsewhere, on which someone has made a role already.
    let admin = |sql: &str| {
        shell(&project, "postgres", &format!("psql -XAtqc \"{sql}\""))
            .ok()
            .stdout
    };
    let elsewhere = "  elsewhere:
    type: postgresql.connection.v1
    args: {host: '${{ postgres.connection.host }}', user: admin, password: hush-admin, image: '${{ postgres.connection.image }}'}
  legacy: {type: postgresql.database.v1, inputs: {connection: elsewhere}}
";
    let without_billing =
        Vec::from_iter(first.lines().filter(|it| !it.contains("billing-db"))).join("\n");
    project.set_yaml(&format!("{without_billing}\n{elsewhere}"));
    admin(
        "CREATE ROLE admin LOGIN CREATEDB CREATEROLE PASSWORD 'hush-admin'; GRANT CONNECT ON DATABASE postgres TO admin",
    );
    admin("SET ROLE admin; CREATE ROLE legacy LOGIN");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("set adopt: true")
        .never_says("hush");
    project.edit(
        "{connection: elsewhere}",
        "{connection: elsewhere}, args: {adopt: true}",
    );
    project.apply().says("it stands for the database bill'ing");
    query(
        &project,
        &secret_output(&project, "legacy.connection.url"),
        "CREATE TABLE a ()",
    )
    .ok();
    let count = "SELECT count(*) FROM pg_database WHERE datname ~ '^(bill|legacy)'";
    assert_eq!(admin(count), "2\n");
    project.edit("  legacy:", "  twin: {type: postgresql.database.v1, inputs: {connection: postgres}, args: {user: orders-db, adopt: true}}\n  legacy:");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("that of another database of this project");
    project.set_yaml(&without_billing);
    project.run(&["apply", "--yes", "--delete-data"]).ok();
    assert_eq!(admin(count), "0\n");

    // Where the tags do not tell, the pod refuses.
    let restart = || {
        cluster.delete("v1", "Pod", &project.namespace, "postgres-0");
    };
    let says =
        |words: &str| eventually(words, || project.run(&["logs", "postgres"]).contains(words));
    let version = volume.join("postgres/PG_VERSION");
    fs::write(&version, "9\n").unwrap();
    restart();
    says("the data of PostgreSQL 9");
    fs::rename(volume.join("postgres"), volume.join("pgdata")).unwrap();
    restart();
    says("No empty database is made beside that");
    assert!(!version.exists());
}
