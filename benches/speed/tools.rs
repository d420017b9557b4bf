//! The contenders, each with a control plane of its own.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use lodestate_testkit::{Cluster, Project, program, run, scratch, tool};
use serde_json::{Value, json};

use crate::{
    apps,
    measure::{self, Figures, Pair},
    plane::Plane,
};

/// A command that brings its control plane to the wanted state.
pub(crate) struct Tool {
    pub(crate) plane: Plane,
    command: Command,
    /// What it prints when it has changed nothing, if it says so.
    unchanged: &'static str,
}

impl Tool {
    fn new(command: impl FnOnce(&Cluster) -> Command) -> Self {
        let plane = Plane::start();
        Self {
            command: command(&plane.user),
            plane,
            unchanged: "",
        }
    }

    pub(crate) fn floor(apps: usize) -> Self {
        Self::new(|cluster| bare_applies(cluster, &apps::objects(apps)))
    }

    pub(crate) fn kubectl(apps: usize) -> Self {
        Self::new(|cluster| {
            let mut command = cluster.command("kubectl");
            command.args(["apply", "--server-side", "--filename"]);
            command.arg(file("objects.yaml", &apps::documents(&apps::objects(apps))));
            command
        })
    }

    /// One release with every app.
    pub(crate) fn helm(apps: usize) -> Self {
        Self::new(|cluster| {
            let mut command = cluster.command("helm");
            command
                .args(["upgrade", "--install", "bench"])
                .arg(apps::chart(&apps::objects(apps)));
            command
        })
    }

    /// A release for each app.
    pub(crate) fn helmfile(apps: usize) -> Self {
        let chart = apps::app_chart();
        let release = |name| json!({"name": name, "namespace": name, "chart": chart});
        let releases = Value::from_iter(apps::names(apps).map(release));
        Self::new(|cluster| {
            let mut command = cluster.command("helmfile");
            command.arg("--helm-binary").arg(tool("helm"));
            command
                .arg("--file")
                .arg(file("helmfile.yaml", &format!("releases: {releases}\n")));
            command.args(["sync", "--concurrency=8", "--skip-deps"]);
            command
        })
    }

    pub(crate) fn lodestate(project: &Project) -> Self {
        let tool = Self::new(|cluster| {
            project.use_kubeconfig(cluster.kubeconfig());
            project.command(&["apply", "--yes", "--no-wait"])
        });
        Self {
            unchanged: "No changes",
            ..tool
        }
    }

    /// One run, which must print `expected`.
    pub(crate) fn run(&self, expected: &str) -> Figures {
        measure::once(Some(&self.plane), &self.command, expected)
    }

    /// Its first run, and its later ones.
    pub(crate) fn deploy(&self) -> Pair {
        [self.run(""), self.no_change()]
    }

    /// Its first run, one two seconds after that, and its later ones.
    pub(crate) fn deploy_and_repeat(&self) -> [Figures; 3] {
        let create = self.run("");
        std::thread::sleep(Duration::from_secs(2));
        [create, self.run(self.unchanged), self.no_change()]
    }

    pub(crate) fn no_change(&self) -> Figures {
        self.plane.wait_until_quiet();
        measure::series(|| self.run(self.unchanged))
    }

    /// Puts distance between the tool and its control plane.
    pub(crate) fn move_away(&mut self, round_trip: Duration) {
        let kubeconfig = self.plane.distant_kubeconfig(round_trip);
        // kubectl caches discovery for each address, and its users mostly have that cache.
        run(self
            .plane
            .user
            .command("kubectl")
            .env("KUBECONFIG", &kubeconfig)
            .arg("api-resources"))
        .ok();
        self.command.env("KUBECONFIG", kubeconfig);
    }
}

pub(crate) fn project(yaml: &str) -> Project {
    let binary = std::env::var_os("LODESTATE_BENCH_BINARY")
        .unwrap_or(env!("CARGO_BIN_EXE_lodestate").into());
    Project::new(
        fs::canonicalize(binary).expect("the binary must exist"),
        None,
        yaml,
    )
}

/// A shell that runs `script` with the words of `command` as its arguments, from `$0` on.
pub(crate) fn in_shell(script: &str, command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", script])
        .arg(command.get_program())
        .args(command.get_args());
    let environment = command.get_envs();
    shell.envs(environment.filter_map(|(name, value)| Some((name, value?))));
    command.get_current_dir().map(|dir| shell.current_dir(dir));
    shell
}

/// One server-side apply for each object and nothing else, 32 at a time over one HTTP/2 connection.
pub(crate) fn bare_applies(cluster: &Cluster, objects: &[Value]) -> Command {
    let access = cluster.access();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let authority = file("authority.crt", &access.authority);
    let request = |object: &Value| {
        let root = if object["apiVersion"] == "v1" {
            "api/v1"
        } else {
            "apis/apps/v1"
        };
        let scope =
            text(&object["metadata"]["namespace"]).map(|name| format!("namespaces/{name}/"));
        let kind = text(&object["kind"]).unwrap();
        let name = text(&object["metadata"]["name"]).unwrap();
        let path = format!(
            "{root}/{}{}s/{name}",
            scope.unwrap_or_default(),
            kind.to_lowercase()
        );
        let options = [
            (
                "url",
                format!("{}/{path}?fieldManager=floor&force=true", access.server),
            ),
            ("request", "PATCH".to_owned()),
            ("header", format!("Authorization: Bearer {}", access.token)),
            (
                "header",
                "Content-Type: application/apply-patch+yaml".to_owned(),
            ),
            ("cacert", authority.display().to_string()),
            ("data", object.to_string()),
        ];
        options
            .map(|(name, value)| format!("{name} = {}\n", json!(value)))
            .concat()
            + "http2\nfail\n"
    };
    let requests: Vec<_> = objects.iter().map(request).collect();
    let mut command = Command::new(program("curl").expect("curl is needed"));
    command.args([
        "--disable",
        "--no-progress-meter",
        "--fail-early",
        "--parallel",
        "--parallel-max",
        "32",
    ]);
    command
        .arg("--config")
        .arg(file("requests", &requests.join("next\n")));
    command
}

fn file(name: &str, text: &str) -> PathBuf {
    let path = scratch("file").join(name);
    fs::write(&path, text).unwrap();
    path
}
