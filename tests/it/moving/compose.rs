//! Importing Compose files.

use std::fs;

use lodestate_testkit::{BUSYBOX, Project, eventually, http_get, node};

use super::in_pod;
use crate::{offline, project};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/compose");

fn import(project: &Project, args: &[&str]) -> lodestate_testkit::Output {
    fs::remove_file(project.dir().join("lodestate.yaml")).ok();
    project.run(&[&["import", "-o", "lodestate.yaml"], args].concat())
}

#[test]
fn what_compose_would_run_runs_with_the_same_arguments_names_and_data() {
    let Some(cluster) = node() else { return };
    let project = project(cluster, "");
    let port = cluster.node_port();
    let compose = r#"
name: $NS
x-common: &common {image: "${IMAGE}", stop_grace_period: 0s}
services:
  my_store:
    <<: *common
    command: httpd -f -p 7000 -h /data
    volumes: ["shared:/data:ro"]
    depends_on: {fill: {condition: service_completed_successfully}}
    networks: {default: {aliases: [archive]}}
  fill:
    <<: *common
    entrypoint: [sh, -c]
    command: ["echo \"$$GREETING\" >/data/index.html"]
    env_file: fill.env
    volumes: ["shared:/data"]
  web:
    <<: *common
    entrypoint: sh -c 'printf "%s|" "$$@" >/tmp/arguments; exec httpd -f -p 8080 -h /www' sh
    command: one "two words" '$$(STORE)' '$$$$' \#3 ${WORDS} --password=hunter22
    environment: [STORE=http://my_store:7000, API_TOKEN=ex$$$$tra, "PRICE=$$$$5 $$(STORE) $${{ a }}"]
    ports: ["NODE_PORT:8080", "127.0.0.1:9000:9000"]
    volumes: ["./site:/www:ro"]
    user: "1000"
    secrets: [db]
    healthcheck: {test: "grep -q hunter22 /tmp/arguments && [ -s \"$$(echo /run/secrets/db)\" ]", interval: 1s}
    depends_on: [my_store]
volumes: {shared: }
secrets: {db: {file: db.txt}}
"#;
    project.write(
        "compose.yaml",
        &compose.replace("NODE_PORT", &port.to_string()),
    );
    project.write(
        ".env",
        &format!("IMAGE={BUSYBOX}\nWORDS=\"four five\"\nWHO=world"),
    );
    project.write("fill.env", "GREETING=\"hello $WHO\"");
    project.write("db.txt", "hunter33\n");
    project.write("site/index.html", "home");
    let imported = import(&project, &["compose.yaml"]).ok();
    for secret in ["hunter", "ex$"] {
        assert!(!imported.contains(secret) && !project.read("lodestate.yaml").contains(secret));
    }

    project.edit("{size: 5Gi}", "{size: 1Gi, storageClassName: $NS}");
    cluster.volume(&project.namespace);
    project.set_env("WEB_PASSWORD", "hunter22");
    project.set_env("API_TOKEN", "ex$$tra");
    project.apply();
    let url = format!("http://{}:{port}/", cluster.node_ip());
    eventually("the published port", || {
        http_get(&url).is_some_and(|it| it == "home")
    });
    let script = r#"cat /tmp/arguments /run/secrets/db; echo "|$API_TOKEN|$PRICE|$(id -u)"
        until wget -qO- $STORE; do sleep 0.2; done 2>/dev/null; until wget -qO- archive:7000; do sleep 0.2; done 2>/dev/null"#;
    assert_eq!(
        in_pod(cluster, &project, "web", script),
        "one|two words|$(STORE)|$$|#3|four|five|--password=hunter22|hunter33|ex$$tra|$$5 $(STORE) ${{ a }}|1000\n\
         hello world\nhello world\n"
    );
    let services = cluster.list("v1", "Service", &project.namespace);
    let ports = services
        .iter()
        .flat_map(|it| it["spec"]["ports"].as_array())
        .flatten();
    let published = ports
        .filter(|it| it["nodePort"].is_number())
        .map(|it| it["port"].clone());
    assert_eq!(Vec::from_iter(published), [8080]);
    project.assert_no_changes();
}

#[test]
fn files_are_merged_as_by_compose_and_nothing_vanishes_in_silence() {
    let project = offline("");
    for entry in fs::read_dir(FIXTURE).unwrap().flatten() {
        let name = entry
            .file_name()
            .into_string()
            .unwrap()
            .replace("dot.", ".");
        project.write(
            &format!("shop/{name}"),
            &fs::read_to_string(entry.path()).unwrap(),
        );
    }
    import(&project, &["shop/compose.yaml"])
        .ok()
        .never_says("hunter");
    let written = project.read("lodestate.yaml");
    assert!(!written.contains("hunter"));
    insta::assert_snapshot!(written);
    project.run(&["validate"]).fails().says("REGION");
    project.run(&["validate", "--var", "REGION=eu"]).ok();

    import(&project, &["shop/compose.yaml", "--profile", "debug"]).ok();
    assert!(project.read("lodestate.yaml").contains("\n  debug:\n"));
}

#[test]
fn each_service_keeps_its_own_variables_and_its_data() {
    let project = offline("");
    let main = r#"
include: [sub/compose.yaml]
services:
  a: {image: "a:${TAG:-1}", env_file: a.env, build: ., volumes: ["./mysql:/var/lib/mysql", ".:/app"]}
  b: {image: b, env_file: b.env, profiles: ["${PROFILE:-on}"], ports: ["30080:80", "30081:80", "99/sctp"]}
  setup: {image: "${COMPOSE_PROJECT_NAME}", restart: "${RESTART:-always}"}"#;
    for (path, text) in [
        (
            ".env",
            "COMPOSE_FILE=compose.yaml:prod.yaml\nCOMPOSE_PROFILES=on",
        ),
        ("compose.yaml", main),
        ("prod.yaml", "services: {a: {environment: {STAGE: prod}}}"),
        (
            "compose.override.yaml",
            "services: {a: {environment: {STAGE: dev}}}",
        ),
        ("a.env", "DB=hunter-a\nURL=pg://h/${DB}\nHASH=$$2y$$hunter"),
        ("b.env", "DB=hunter-b\nURL=pg://h/${DB}"),
        ("mysql/ibdata1", "rows"),
        (
            "sub/compose.yaml",
            "services: {db: {image: 'db:${TAG:-13}'}}",
        ),
        ("sub/.env", "TAG=17"),
    ] {
        project.write(&format!("metadata/{path}"), text);
    }
    import(&project, &["metadata/compose.yaml"])
        .ok()
        .never_says("hunter");
    insta::assert_snapshot!("compose_variables", project.read("lodestate.yaml"));
}

#[test]
fn tokens_stay_out_of_the_project_and_old_hosts_in_env_files_are_named() {
    let project = offline("");
    project.write(".env", "HOME\nSTRIPE: sk_live_hunter000000000000000000\n");
    project.write("web.env", "DB_HOST=my_db\n");
    let services = "services:
  my_db: {image: db, expose: [5432]}
  web: {image: web, env_file: web.env, environment: {STRIPE: '${STRIPE}', GITHUB_PAT: hunter-one, NEO4J_AUTH: neo4j/hunter}}";
    project.write("compose.yaml", services);
    import(&project, &["compose.yaml"])
        .ok()
        .says("`DB_HOST` in web.env")
        .never_says("hunter");
    assert!(!project.read("lodestate.yaml").contains("hunter"));
}

#[test]
fn a_broken_compose_file_gets_its_line_and_writes_nothing() {
    for (text, words) in [
        ("services: [web]", "compose.yaml:1"),
        ("services:\n  web: nginx", "`web` must be a map"),
        (
            "services:\n  web: {image: a}\n  web: {image: b}",
            "the key `web` is repeated",
        ),
        (
            "services:\n  web:\n    command: hunter22 ${",
            "compose.yaml:3",
        ),
        ("services: {web: {extends: web}}", "extends itself"),
        ("include: [compose.yaml]", "includes or extends itself"),
        ("include: [other.yaml]", "cannot read other.yaml"),
        ("", "no service to convert"),
    ] {
        let project = offline("");
        project.write("compose.yaml", text);
        import(&project, &["compose.yaml"])
            .fails()
            .says(words)
            .never_says("hunter22");
        assert!(!project.dir().join("lodestate.yaml").exists());
    }
}

/// Each field of a service, with each sort of value.
#[test]
fn no_value_in_any_field_makes_it_panic() {
    let keys = "image build command entrypoint environment env_file ports expose volumes tmpfs secrets configs \
                healthcheck deploy depends_on networks links extra_hosts extends profiles user cap_add security_opt";
    let values = [
        "~",
        "''",
        "é",
        "[~, '', 'é:é:é', [a], {a: [b]}, '${A}']",
        "{a: ~, test: [[]], resources: a, service: []}",
    ];
    let project = offline("");
    for value in values {
        let services = keys
            .split_whitespace()
            .filter(|it| *it != "extends" || !value.contains('é'));
        let services = services.map(|key| format!("  {key}: {{{key}: {value}}}\n"));
        project.write(
            "compose.yaml",
            &format!("services:\n{}", String::from_iter(services)),
        );
        import(&project, &["compose.yaml"]).never_says("panicked");
    }
}
