//! A project folder, and the `lodestate` binary run in it with none of the user's settings.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use lodestate_sandbox::internal::stop_all;

use crate::cluster::Cluster;
use crate::command::{Output, Running, spawn};
use crate::names::unique;
use crate::needs::fetch_tool;
use crate::objects::{items, text};
use crate::proxy::{Moment, Proxy};
use crate::scratch::scratch;
use crate::wait::eventually;

/// What a download needs to get through a proxy or to use a mirror. Nothing else is inherited.
const INHERITED: [&str; 5] = [
    "LODESTATE_MIRROR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTPS_PROXY",
    "https_proxy",
];

/// A folder with a `lodestate.yaml`. In files and arguments, `$NAME` and `$NS` stand for
/// its unique names.
///
/// On a node, dropping it deletes the namespaces that start with `$NS`, so that their pods stop.
pub struct Project {
    /// What `$NAME` stands for.
    pub name: String,
    /// What `$NS` stands for. The kit does not create this namespace.
    pub namespace: String,
    binary: PathBuf,
    root: PathBuf,
    environment: Mutex<BTreeMap<String, OsString>>,
    cluster: Option<Cluster>,
}

impl Project {
    /// A project whose kubeconfig is that of `cluster`, or a missing file if there is none.
    pub fn new(binary: impl Into<PathBuf>, cluster: Option<&Cluster>, yaml: &str) -> Self {
        let project = Self {
            name: unique("project"),
            namespace: unique("ns"),
            binary: binary.into(),
            root: scratch("project"),
            environment: Mutex::default(),
            cluster: cluster.cloned(),
        };
        for (variable, folder) in [
            ("HOME", "home"),
            ("TMPDIR", "tmp"),
            ("LODESTATE_SANDBOX_DIR", "sandbox"),
        ] {
            fs::create_dir(project.root.join(folder)).unwrap();
            project.set_env(variable, project.root.join(folder));
        }
        for variable in INHERITED {
            std::env::var_os(variable)
                .into_iter()
                .for_each(|value| project.set_env(variable, value));
        }
        let helm = fetch_tool("helm").ok().map(|helm| helm.with_file_name(""));
        project.set_env(
            "PATH",
            std::env::join_paths(helm.into_iter().chain(["/usr/bin".into(), "/bin".into()]))
                .unwrap(),
        );
        project.set_env("NO_PROXY", "localhost,127.0.0.1,10.0.0.0/8");
        project.set_env("LODESTATE_CACHE", lodestate_download::cache_dir().unwrap());
        project.set_env(
            "KUBECONFIG",
            cluster.map_or(project.root.join("none"), |it| it.kubeconfig().into()),
        );
        project.set_yaml(yaml);
        project
    }

    /// The folder that holds `lodestate.yaml`, in which commands run.
    pub fn dir(&self) -> PathBuf {
        self.root.join("work")
    }

    /// The folder that holds [`Project::dir`], `home`, `tmp` and `sandbox`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Replaces `$NAME` and `$NS`, except where they begin a longer variable such as `$NAMESPACE`.
    pub fn expand(&self, template: &str) -> String {
        let mut pieces = template.split('$');
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |done, piece| {
            let end = piece
                .find(|c: char| !c.is_ascii_uppercase() && c != '_')
                .unwrap_or(piece.len());
            match piece.split_at(end) {
                ("NAME", rest) => done + &self.name + rest,
                ("NS", rest) => done + &self.namespace + rest,
                _ => done + "$" + piece,
            }
        })
    }

    /// Replaces `lodestate.yaml`.
    pub fn set_yaml(&self, yaml: &str) {
        self.write("lodestate.yaml", yaml);
    }

    /// Replaces text in `lodestate.yaml`, which must hold it.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let yaml = self.read("lodestate.yaml");
        let old = self.expand(old);
        assert!(yaml.contains(&old), "expected {old:?} in\n{yaml}");
        self.set_yaml(&yaml.replace(&old, new));
    }

    /// Writes a file, and the folders above it. Gives its full path.
    pub fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.dir().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.expand(text)).unwrap();
        path
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir().join(path))
            .unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
    }

    /// Sets a variable for later commands.
    pub fn set_env(&self, variable: &str, value: impl AsRef<OsStr>) {
        self.environment
            .lock()
            .unwrap()
            .insert(variable.to_owned(), value.as_ref().to_owned());
    }

    /// Points later commands at another kubeconfig: that of a [`Proxy`], an account or
    /// another cluster.
    pub fn use_kubeconfig(&self, path: &Path) {
        self.set_env("KUBECONFIG", path);
    }

    /// The command that [`Project::run`] would run, for a test to adjust and give to
    /// [`crate::run`] or [`spawn`].
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .args(args.iter().map(|arg| self.expand(arg)))
            .current_dir(self.dir());
        command
            .env_clear()
            .envs(self.environment.lock().unwrap().iter());
        command
    }

    /// Runs `lodestate` to its end. Assert on the result: a failure alone does not panic.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// Starts `lodestate`.
    #[track_caller]
    pub fn spawn(&self, args: &[&str]) -> Running {
        let mut running = spawn(&mut self.command(args));
        running.placeholders = vec![
            (self.root.display().to_string(), "[root]"),
            (self.name.clone(), "$NAME"),
            (self.namespace.clone(), "$NS"),
        ];
        running
    }

    /// Runs `lodestate` through `proxy`, and sends it SIGKILL at its `nth` write, counted from 1.
    ///
    /// Gives `false` if it succeeded with fewer writes.
    #[track_caller]
    pub fn kill_at_write(&self, proxy: &Proxy, nth: usize, moment: Moment, args: &[&str]) -> bool {
        let held = proxy.hold_at_write(nth, moment);
        let mut running = spawn(self.command(args).env("KUBECONFIG", proxy.kubeconfig()));
        eventually("the write or the end of the run", || {
            held() || running.has_exited()
        });
        let output = running.kill();
        proxy.pass();
        if !held() {
            output.ok();
        }
        held()
    }

    /// Runs `apply --yes`, and asserts that it succeeds.
    #[track_caller]
    pub fn apply(&self) -> Output {
        self.run(&["apply", "--yes"]).ok()
    }

    /// Runs `destroy --yes`, and asserts that it succeeds.
    #[track_caller]
    pub fn destroy(&self) -> Output {
        self.run(&["destroy", "--yes"]).ok()
    }

    /// Asserts that the plan is empty.
    #[track_caller]
    pub fn assert_no_changes(&self) {
        self.run(&["plan", "--detailed-exitcode"]).ok();
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        for plane in fs::read_dir(self.root.join("sandbox"))
            .into_iter()
            .flatten()
            .flatten()
        {
            stop_all(&plane.path());
        }
        let _ = fs::remove_dir_all(&self.root);
        // A cluster that is gone would panic again, and that aborts every other test.
        if std::thread::panicking() {
            return;
        }
        if let Some(cluster) = self
            .cluster
            .as_ref()
            .filter(|cluster| cluster.shared.node.is_some())
        {
            let (_, namespaces) = cluster.request("GET", "/api/v1/namespaces", None);
            let names = items(&namespaces["items"]).map(|it| text(&it["metadata"]["name"]));
            for name in names.filter(|name| name.starts_with(&self.namespace)) {
                cluster.request("DELETE", &format!("/api/v1/namespaces/{name}"), None);
            }
        }
    }
}
