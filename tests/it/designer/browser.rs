//! The designer's page in Chromium.

use std::{path::Path, process::Command};

use lodestate_testkit::{BUSYBOX, Project, node, program, run, skip};

use super::{CLUSTER, Ui};

/// Runs one of the scripts in `crates/designer/web/e2e` against the project's designer.
pub(crate) fn browse(project: &Project, script: &str) -> Option<()> {
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/designer/web");
    let node = program("node")?;
    let chromium = program("chromium")?;
    if !web.join("node_modules/playwright-core").exists() {
        return skip("`npm ci` has not been run in crates/designer/web");
    }
    let ui = Ui::start(project)?;
    let mut command = Command::new(node);
    command
        .arg(web.join("e2e").join(script))
        .current_dir(project.dir());
    command
        .env("DESIGNER", &ui.url)
        .env("CHROMIUM", chromium)
        .env("IMAGE", BUSYBOX);
    run(command.env("TMPDIR", project.root().join("tmp"))).ok();
    Some(())
}

#[test]
fn a_project_is_built_by_mouse_and_turns_healthy() {
    let Some(cluster) = node() else { return };
    let project = crate::project(
        cluster,
        "# Our first project.\nname: $NAME\nnamespace: $NS\n",
    );
    let Some(()) = browse(&project, "deploy.js") else {
        return;
    };
    let written = format!(
        "# Our first project.
name: $NAME
namespace: $NS
secrets:
  token: {{generate: password}} # for web
instances:
  cluster:
    type: k8s.existing-cluster.v1
  web:
    type: k8s.apps.workload.v1
    inputs:
      k8sCluster: cluster
    args:
      container:
        image: {BUSYBOX}
        port: 8080
        command: [sh, -c, echo serving $TOKEN; exec httpd -f -p 8080]
        environment:
          TOKEN: ${{{{ secrets.token }}}}
"
    );
    assert_eq!(project.read("lodestate.yaml"), project.expand(&written));
    let deployment = cluster
        .get("apps/v1", "Deployment", &project.namespace, "web")
        .unwrap();
    assert_eq!(deployment["status"]["readyReplicas"], 1);
    project.assert_no_changes();
}

#[test]
fn the_page_edits_follows_the_file_and_shows_markup_as_text() {
    let project = crate::offline(CLUSTER);
    let Some(()) = browse(&project, "edit.js") else {
        return;
    };
    project.run(&["validate"]).ok();
}

#[test]
fn nothing_that_is_done_in_a_hurry_loses_work() {
    let project = crate::offline(CLUSTER);
    let Some(()) = browse(&project, "hurry.js") else {
        return;
    };
    project.run(&["validate"]).ok();
}

#[test]
fn a_large_project_is_found_and_edited_by_keyboard_in_a_narrow_window() {
    let project = crate::offline(CLUSTER);
    let Some(()) = browse(&project, "navigate.js") else {
        return;
    };
    project
        .run(&["render", "-e", "prod", "--target", "payment-service-0"])
        .ok()
        .says("replicas: 4");
}
