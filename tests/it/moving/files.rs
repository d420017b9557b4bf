//! Files, folders and env files from disk.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use lodestate_testkit::{control_plane, node, run};
use serde_json::json;

use super::{in_pod, rendered, yaml};
use crate::{offline, project};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nMIGHAgEAMBMGByqGSM49\n-----END PRIVATE KEY-----\n";

fn workload(args: &str, container: &str) -> String {
    yaml(&format!(
        "  web:
    type: k8s.apps.workload.v1
    args:
      spec: QUICK
      container: {{image: 'BUSYBOX', command: [sleep, '9999'], {container}}}
      {args}"
    ))
}

#[test]
fn every_file_arrives_byte_for_byte_under_its_own_name() {
    let Some(cluster) = node() else { return };
    let files = "storage: {/app/cache: {emptyDir: {}}}
      files:
        /www: {from: site}
        /www/css/extra.css: inline
        /bin/tool: {from: site/run.sh}
        /app: {from: site/css}
        /keys: {from: keys}";
    let project = project(cluster, &workload(files, ""));
    let site = project.dir().join("site");
    for (name, text) in [
        ("index.html", "home"),
        ("css/main.css", "a\r\nb\r\n"),
        ("css_main.css", "\u{FEFF}marked"),
        (".htaccess", ""),
        (
            "..odd/with space & ü.txt",
            "\u{85} \u{7f} \u{2028} ${{ vars.a }} $(HOME)",
        ),
        ("run.sh", "#!/bin/sh\necho ran"),
        (".git/config", "left out"),
    ] {
        project.write(&format!("site/{name}"), text);
    }
    project.write("keys/tls.key", KEY);
    fs::write(site.join("logo.png"), Vec::from_iter(0..=255)).unwrap();
    fs::set_permissions(site.join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("index.html", site.join("alias.html")).unwrap();

    let applied = project.apply();
    applied.says(".htaccess, alias.html, css/main.css").says(
        "Secret $NS/web-files-keys-"
            .replace("$NS", &project.namespace)
            .as_str(),
    );
    applied.never_says(".git");
    let sums = "find . -name .git -prune -o ! -type d ! -name extra.css -exec sha256sum {} + | LC_ALL=C sort";
    let expected = run(Command::new("sh").args(["-c", sums]).current_dir(&site))
        .ok()
        .stdout;
    assert_eq!(expected.lines().count(), 8);
    assert_eq!(
        in_pod(cluster, &project, "web", &format!("cd /www; {sums}")),
        expected
    );
    let others = "tool; cat /www/css/extra.css /app/main.css /keys/tls.key; touch /app/cache/new; ls -A /keys";
    assert_eq!(
        in_pod(cluster, &project, "web", others),
        format!("ran\ninlinea\r\nb\r\n{KEY}tls.key\n")
    );
    project.assert_no_changes();

    fs::write(site.join("logo.png"), [0; 300]).unwrap();
    project.write("site/index.html", "new");
    project.apply().says("(300 bytes of binary data)");
    assert_eq!(
        in_pod(cluster, &project, "web", "cat /www/alias.html"),
        "new"
    );
    fs::remove_dir_all(&site).unwrap();
    project.run(&["rollback", "--yes"]).ok();
    assert_eq!(
        in_pod(cluster, &project, "web", &format!("cd /www; {sums}")),
        expected
    );
}

#[test]
fn what_cannot_arrive_is_an_error_that_says_why() {
    let project = offline(&workload("files: {/www: {from: site}}", ""));
    let site = project.dir().join("site");
    let refuses = |words: &str| {
        drop(
            project
                .run(&["validate"])
                .fails()
                .says(words)
                .says("lodestate.yaml:"),
        )
    };
    refuses("site does not exist");
    fs::create_dir_all(site.join("inner")).unwrap();
    refuses("the folder site holds no file");
    project.write("site/index.html", "home");
    project.write("../outside/token", "hunter2");
    for (target, words) in [
        (
            "../../outside/token",
            "site/link is a symbolic link that leaves the project",
        ),
        ("../../outside", "leaves the project"),
        ("nowhere", "site/link is a broken link"),
        (".", "go in a circle"),
    ] {
        symlink(target, site.join("link")).unwrap();
        refuses(words);
        fs::remove_file(site.join("link")).unwrap();
    }
    for name in ["a", "b"] {
        fs::write(site.join(name), vec![0; 600 << 10]).unwrap();
    }
    refuses("these files have 1201 KiB");
    fs::write(site.join("b"), vec![0; 2 << 20]).unwrap();
    refuses("b has 2048 KiB");

    // What is named on purpose may be anywhere.
    project.edit("from: site", "from: ../outside");
    assert_eq!(
        rendered(&project, "ConfigMap")[0]["data"],
        json!({"token": "hunter2"})
    );
}

#[test]
fn config_maps_and_secrets_take_files_and_flat_folders() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(
        cluster,
        &yaml(
            "  plain: {type: k8s.config-map.v1, args: {data: {a: b}, files: {.: {from: conf}, other.ini: {from: conf/app.ini}}}}
  hidden: {type: k8s.secret.v1, args: {files: {.: {from: conf}}}}",
        ),
    );
    project.write("conf/app.ini", "x=1\r\n");
    fs::write(project.dir().join("conf/blob"), [0, 255]).unwrap();
    project.apply().says("with app.ini, blob, other.ini");
    let get = |kind, name| cluster.get("v1", kind, &project.namespace, name).unwrap();
    assert_eq!(
        get("ConfigMap", "plain")["data"],
        json!({"a": "b", "app.ini": "x=1\r\n", "other.ini": "x=1\r\n"})
    );
    assert_eq!(
        get("ConfigMap", "plain")["binaryData"],
        json!({"blob": "AP8="})
    );
    assert_eq!(
        get("Secret", "hidden")["data"],
        json!({"app.ini": "eD0xDQo=", "blob": "AP8="})
    );
    project.assert_no_changes();

    for (name, text, words) in [
        ("sub/b.ini", "", "`sub/b.ini` cannot be a key"),
        ("a", "", "two files would be called `a`"),
        (
            "key.pem",
            KEY,
            "`key.pem` holds a secret, and a ConfigMap is not private",
        ),
    ] {
        let path = project.write(&format!("conf/{name}"), text);
        project
            .run(&["plan"])
            .fails()
            .says(words)
            .never_says("MIGH");
        fs::remove_file(path).unwrap();
    }
}

#[test]
fn an_env_file_reaches_the_process_as_it_is_written_and_shows_nowhere() {
    let Some(cluster) = node() else { return };
    let container = "envFile: a.env, envFiles: [b.env], environment: {MODE: own}";
    let project = project(cluster, &workload("", container));
    let odd = r#"$HOME $$ $(MODE) ${MODE} # "x" \\ \n"#;
    project.write("a.env", &format!("# Settings\r\nMODE=file\r\nexport ODD='{odd}'\r\nEMPTY=\r\nLATER=a\r\nDB_PASSWORD=first-one\r\n"));
    project.write("b.env", "LATER=\"b\\nc\" # two lines\n");
    project
        .run(&["apply", "--yes", "--verbose"])
        .ok()
        .never_says("first-one");
    let print = r#"printf '%s|' "$MODE" "$ODD" "${EMPTY-unset}" "$LATER""#;
    assert_eq!(
        in_pod(cluster, &project, "web", print),
        format!("own|{odd}||b\nc|")
    );

    project.write("b.env", "DB_PASSWORD=second-one\n");
    project
        .apply()
        .says("data.DB_PASSWORD")
        .never_says("second-one");
    assert_eq!(
        in_pod(cluster, &project, "web", "echo $DB_PASSWORD"),
        "second-one\n"
    );
    project
        .run(&["rollback", "--yes"])
        .fails()
        .says("DB_PASSWORD would get back a credential")
        .says("--force");

    for line in ["TOKEN='third-one", "third-one", "third+one/x=="] {
        project.write("b.env", &format!("A=1\n{line}\n"));
        project
            .run(&["plan"])
            .fails()
            .says("b.env: line 2")
            .never_says("third");
    }
}

#[test]
fn a_script_gets_files_beside_it_and_elsewhere() {
    let Some(cluster) = node() else { return };
    let project = project(
        cluster,
        &yaml(
            "  job:
    type: k8s.script.v1
    args:
      image: 'BUSYBOX'
      files: {note: 'one ', seed.sql: {from: sql/seed.sql}, sql: {from: sql}, /etc/sql: {from: sql}}
      main: cat /scripts/note /scripts/seed.sql /scripts/sql/deep/more.sql /etc/sql/seed.sql",
        ),
    );
    project.write("sql/seed.sql", "two ");
    project.write("sql/deep/more.sql", "three ");
    project.apply();
    project.run(&["logs", "job"]).ok().says("one two three two");
    project.assert_no_changes();
    project.write("sql/deep/more.sql", "four ");
    project.apply();
    project.run(&["logs", "job"]).ok().says("one two four two");
}
