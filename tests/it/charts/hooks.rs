//! Hooks, run as real pods. Each adds a line to a journal: its name, and the setting that
//! it could see.

use std::{fs, path::PathBuf};

use lodestate_testkit::{
    Action, BUSYBOX, Cluster, Project, Proxy, control_plane, eventually, node, scratch, spawn,
};

use super::{HEAD, data, fixture, yaml};
use crate::project;

struct Hooked {
    cluster: &'static Cluster,
    project: Project,
    journal: PathBuf,
}

impl Hooked {
    fn new() -> Option<Self> {
        let cluster = node()?;
        let journal = scratch("journal");
        let values = format!(
            "values: {{image: '{BUSYBOX}', journal: '{}', setting: a}}",
            journal.display()
        );
        let project = project(cluster, &yaml("hooks", &values));
        // In a namespace that outlasts the project, what is left behind shows.
        cluster.create_namespace(&project.namespace);
        Some(Self {
            cluster,
            project,
            journal,
        })
    }

    /// The lines since the last call.
    fn ran(&self) -> Vec<String> {
        let lines = fs::read_to_string(self.journal.join("lines")).unwrap_or_default();
        fs::write(self.journal.join("lines"), "").unwrap();
        lines.lines().map(str::to_owned).collect()
    }

    fn names(&self, api_version: &str, kind: &str) -> Vec<String> {
        let objects = self
            .cluster
            .list(api_version, kind, &self.project.namespace);
        let names = objects
            .iter()
            .map(|object| object["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect()
    }

    fn jobs(&self) -> Vec<String> {
        self.names("batch/v1", "Job")
    }

    /// Makes a hook fail while `during` runs.
    fn failing(&self, hook: &str, during: impl FnOnce()) {
        let flag = self.journal.join(format!("fail-{hook}"));
        fs::write(&flag, "").unwrap();
        during();
        fs::remove_file(flag).unwrap();
    }

    fn assert_nothing_is_left(&self) {
        assert_eq!(
            [self.jobs(), self.names("v1", "ConfigMap")].concat(),
            [""; 0]
        );
        assert!(!self.names("v1", "Pod").contains(&"upgraded".into()));
    }
}

#[test]
fn hooks_run_by_phase_and_weight_and_not_when_nothing_changes() {
    let Some(hooked) = Hooked::new() else { return };
    let project = &hooked.project;
    project.run(&["plan"]).ok().snapshot("plan_install");
    project.apply();
    assert_eq!(
        hooked.ran(),
        [
            "zeroth sees nothing",
            "second sees nothing",
            "installed sees a"
        ]
    );
    assert_eq!(hooked.jobs(), ["second"]);

    project.run(&["status"]).ok();
    project.assert_no_changes();
    project.apply();
    hooked
        .cluster
        .delete("v1", "ConfigMap", &project.namespace, "main");
    project.apply();
    assert_eq!(
        hooked.ran(),
        [""; 0],
        "neither a no-op nor a repair is an upgrade"
    );

    project.edit("setting: a", "setting: b");
    project.apply();
    assert_eq!(hooked.ran(), ["second sees a", "upgraded sees b"]);
    project.assert_no_changes();

    project.set_yaml(HEAD);
    project.run(&["plan"]).ok().snapshot("plan_removal");
    project.apply().says("4 deleted");
    assert_eq!(hooked.ran(), ["leaving sees b", "gone sees nothing"]);
    hooked.assert_nothing_is_left();
    project.assert_no_changes();
}

#[test]
fn a_failed_hook_stops_its_instance_and_runs_again() {
    let Some(hooked) = Hooked::new() else { return };
    let project = &hooked.project;
    let fails = |command: &str, hook: &str| {
        hooked.failing(hook, || {
            drop(
                project
                    .run(&[command, "--yes"])
                    .fails()
                    .says(hook)
                    .says("told to fail"),
            )
        });
    };
    fails("apply", "second");
    assert_eq!(hooked.ran(), ["zeroth sees nothing", "second sees nothing"]);
    assert_eq!(
        (hooked.jobs(), hooked.names("v1", "ConfigMap")),
        (vec!["second".into()], vec!["script".into()])
    );

    fails("apply", "installed");
    assert_eq!(
        hooked.ran(),
        [
            "zeroth sees nothing",
            "second sees nothing",
            "installed sees a"
        ]
    );
    assert_eq!(hooked.jobs(), ["second"]);
    project
        .run(&["plan", "--detailed-exitcode"])
        .code(2)
        .snapshot("plan_after_failed_hook");
    project.apply();
    assert_eq!(
        hooked.ran(),
        ["installed sees a"],
        "a phase that has succeeded is not repeated"
    );

    fails("destroy", "leaving");
    assert!(hooked.names("v1", "ConfigMap").contains(&"main".into()));
    project.destroy();
    assert_eq!(
        hooked.ran(),
        ["leaving sees a", "leaving sees a", "gone sees nothing"]
    );
    hooked.assert_nothing_is_left();
}

#[test]
fn an_adopted_release_runs_its_upgrade_hooks() {
    let Some(hooked) = Hooked::new() else { return };
    let project = &hooked.project;
    let journal = hooked.journal.display();
    let values = format!("image={BUSYBOX},journal={journal},jobs.zeroth=null,jobs.installed=null");
    hooked
        .cluster
        .helm(&[
            "install",
            "app",
            &fixture("hooks"),
            "-n",
            &project.namespace,
            "--set",
            &values,
        ])
        .ok();
    assert_eq!(hooked.ran(), ["second sees nothing"]);
    project
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("unadopted_release");
    project.run(&["apply", "--yes", "--adopt"]).ok();
    assert_eq!(hooked.ran(), ["second sees a", "upgraded sees a"]);
    project.assert_no_changes();
}

#[test]
fn what_a_hook_made_lasts_as_long_as_its_release() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &yaml("prepared", "values: {setting: a}"));
    let uid = |kind, name| {
        Some(cluster.get("v1", kind, &project.namespace, name)?["metadata"]["uid"].take())
    };
    let uids = || {
        [
            uid("Secret", "first"),
            uid("ServiceAccount", "both"),
            uid("PersistentVolumeClaim", "data"),
        ]
    };
    project.apply();
    let before = uids();
    assert!(before.iter().all(Option::is_some));

    project.edit("app: {", "renamed: {");
    project.edit(
        "values: {setting: a",
        "releaseName: app, values: {setting: b",
    );
    project.run(&["plan"]).ok().snapshot("plan_upgrade");
    project.apply();
    assert_eq!(
        (
            uids(),
            &data(cluster, &project, "ConfigMap", "main")["setting"]
        ),
        (before.clone(), &"b".into())
    );
    project.assert_no_changes();

    project.destroy();
    assert_eq!(uids(), [None, None, before[2].clone()]);
    project.run(&["plan"]).ok().snapshot("plan_reinstall");
}

#[test]
fn a_run_that_is_killed_at_a_hook_leaves_no_orphan() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &yaml("prepared", ""));
    let proxy = Proxy::new(cluster);
    cluster.create_namespace(&project.namespace);
    let secret = || cluster.get("v1", "Secret", &project.namespace, "first");
    proxy.rule(
        |request| match request.is_write() && request.path.contains("/secrets/first") {
            true => Action::After(Box::new(|| Action::Hang)),
            false => Action::Pass,
        },
    );
    let running = spawn(
        project
            .command(&["apply", "--yes"])
            .env("KUBECONFIG", proxy.kubeconfig()),
    );
    eventually("the hook", || secret().is_some());
    running.kill();
    project.set_yaml(HEAD);
    project.apply();
    assert_eq!(secret(), None);
}
