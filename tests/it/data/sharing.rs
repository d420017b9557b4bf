//! One project's server, with the databases of other projects on it.

use lodestate_testkit::node;

use super::{REPOSITORY, back_up, repository, shell, with_data};

#[test]
fn no_project_takes_or_loses_the_database_of_another() {
    let Some(cluster) = node() else { return };
    let Some(image) = cluster.load_postgresql() else {
        return;
    };
    let server = format!(
        "  postgres: {{type: k8s.apps.postgresql.v1, inputs: {{resticRepo: backups}}, args: {{image: '{image}', storage: CLAIM}}}}
{REPOSITORY}outputs: {{pg: postgres.connection}}"
    );
    let platform = with_data(cluster, &server);
    cluster.volume(&platform.namespace);
    repository(cluster, &platform);
    platform.apply();
    let before = back_up(&platform, "postgres");
    let query = |database: &str, sql: &str| {
        let script = format!("psql -XAtq {database} -c \"{sql}\"");
        shell(&platform, "postgres", &script).ok().stdout
    };
    let tenant = |more: &str| {
        let own = format!(
            "  platform: {{type: project.outputs.v1, args: {{project: {}}}}}
  db: {{type: postgresql.database.v1, inputs: {{connection: platform.pg}}, args: {{database: crm, adopt: true}}}}
{more}",
            platform.name
        );
        with_data(cluster, &own)
    };
    let app = tenant(&format!(
        "  app:
    type: k8s.apps.workload.v1
    args:
      replicas: 0
      container: {{image: '{image}', environment: {{URL: '${{{{ db.connection.url }}}}'}}}}
      beforeRollout: {{command: [sh, -c, 'until pg_isready -qd \"$URL\"; do sleep 0.2; done; psql \"$URL\" -c \"CREATE TABLE a AS SELECT 1\"']}}
"
    ));
    app.apply();

    let rival = tenant("environments: {staging: {}, pr-*: {}}");
    let fails = |environment| rival.run(&["apply", "--yes", "-e", environment]).fails();
    fails("staging").says(&format!("set adoptFrom: {}", app.name));
    rival
        .run(&["destroy", "--yes", "--delete-data", "-e", "staging"])
        .ok();
    rival.edit("adopt: true", &format!("adoptFrom: {}", app.name));
    fails("pr-1").says("A preview takes nothing over");
    rival
        .run(&["destroy", "--yes", "--delete-data", "-e", "pr-1"])
        .ok();

    let restore = |id: &str| {
        platform
            .run(&["restore", "postgres", "--yes", "--snapshot", id])
            .ok()
    };
    restore(&before);
    assert_eq!(query("crm", "TABLE a"), "1\n");
    let with_it = back_up(&platform, "postgres");
    query("crm", "DELETE FROM a");
    restore(&with_it);
    assert_eq!(query("crm", "TABLE a"), "1\n");

    // A new database is migrated, and the kept one is dropped with a newer password than it has.
    app.edit("database: crm", "database: next");
    app.run(&["apply", "--yes", "--replace=db"]).ok();
    assert_eq!(query("next", "TABLE a"), "1\n");
    platform
        .run(&["secret", "rotate", "postgres", "--yes"])
        .ok();
    app.run(&["apply", "--yes", "--delete-data"]).ok();
    assert_eq!(
        query(
            "postgres",
            "SELECT datname FROM pg_database WHERE datname IN ('crm', 'next')"
        ),
        "next\n"
    );

    let destroy = ["destroy", "--yes", "--delete-data"];
    platform
        .run(&destroy)
        .ok()
        .says(&format!("the project `{}` has a database on it", app.name));
    assert_eq!(query("next", "TABLE a"), "1\n");
    app.run(&destroy).ok();
    platform.run(&destroy).ok().never_says("kept");
}
