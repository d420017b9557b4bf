//! One server: its disk, its power switch and its console.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use lodestate_sandbox::internal::Process;

use super::switch::Switch;
use crate::command::{Output, run};
use crate::node::KUBELET_PARAMETERS;
use crate::wait::eventually;

/// A server of a [`super::Servers`].
pub struct Server {
    /// Its host name.
    pub name: String,
    /// Where the tests reach it. Its default route is on this network.
    pub address: Ipv4Addr,
    /// Its address on a second network, which only the servers share.
    pub private_address: Ipv4Addr,
    dir: PathBuf,
    system: PathBuf,
    switch: Arc<Switch>,
}

impl Server {
    pub(super) fn new(number: u8, dir: &Path, system: &Path, switch: &Arc<Switch>) -> Self {
        let name = format!("srv{number}");
        Self {
            address: switch.public(10 + number),
            private_address: Switch::private(10 + number),
            dir: dir.join(&name),
            name,
            system: system.to_owned(),
            switch: switch.clone(),
        }
    }

    /// Boots it from a new disk, with a new host key.
    pub fn install(&self) {
        self.power_off();
        self.erase();
        let etc = self.dir.join("changes/etc");
        for folder in [
            "changes/etc/ssh/sshd_config.d",
            "work",
            "root",
            "containerd",
        ] {
            fs::create_dir_all(self.dir.join(folder)).unwrap();
        }
        make_key(&etc.join("ssh/ssh_host_ed25519_key"));
        let key = self.dir.with_file_name("key.pub");
        fs::copy(key, etc.join("ssh/authorized_keys")).unwrap();
        let Self { name, address, .. } = self;
        for (path, text) in [
            ("hostname", name.clone()),
            ("hosts", format!("127.0.0.1 localhost\n{address} {name}")),
            (
                "resolv.conf",
                format!("nameserver {}", self.switch.gateway()),
            ),
            (
                "ssh/sshd_config.d/50-keys.conf",
                "AuthorizedKeysFile /etc/ssh/authorized_keys".into(),
            ),
        ] {
            fs::write(etc.join(path), text + "\n").unwrap();
        }
        fs::write(self.dir.join("boot.sh"), include_str!("boot.sh")).unwrap();
        self.boot();
    }

    /// Starts it from the disk that it has, and waits until it is up.
    pub fn boot(&self) {
        let groups = self.control_groups().into_iter();
        let lines = groups.map(|it| format!("{}\n", it.display()));
        fs::write(self.dir.join("cgroups"), String::from_iter(lines)).unwrap();
        let mut command = Command::new("sh");
        command
            .arg("boot.sh")
            .current_dir(&self.dir)
            .env("SYSTEM", &self.system)
            .env("SWITCH", self.switch.id().to_string())
            .env("GATEWAY", self.switch.gateway().to_string())
            .env("PUBLIC", self.address.to_string())
            .env("PRIVATE", self.private_address.to_string())
            .env("KUBELET_PARAMETERS", KUBELET_PARAMETERS);
        let process = Process::spawn(&self.dir, "server", &mut command).unwrap();
        eventually(&format!("{} to boot", self.name), || {
            assert!(process.id().is_some(), "it has ended: {}", process.tail());
            let console = self.console("systemctl is-active ssh");
            console.is_some_and(|mut it| run(&mut it).exit_code == Some(0))
        });
    }

    /// Cuts its power.
    pub fn power_off(&self) {
        Process::named(&self.dir, "server").stop();
        eventually(&format!("the end of {}", self.name), || {
            self.control_groups().iter().all(|it| remove_group(it))
        });
    }

    pub(super) fn erase(&self) {
        let _ = fs::remove_dir_all(&self.dir);
    }

    /// Runs a script as root, not by way of SSH. Assert on the result.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Output {
        run(&mut self.console(script).expect("the server is off"))
    }

    /// What a script that must succeed prints, trimmed.
    #[track_caller]
    pub fn read(&self, script: &str) -> String {
        self.sh(script).ok().stdout.trim().to_owned()
    }

    /// What `kubectl` prints on this master.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.read(&format!("kubectl {arguments}"))
    }

    /// Its host key's fingerprint, by `ssh-keygen`.
    pub fn fingerprint(&self) -> String {
        self.read("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2")
    }

    fn console(&self, script: &str) -> Option<Command> {
        let id = Process::named(&self.dir, "server").id()?;
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).ok()?;
        let init = children.split(' ').next()?;
        let name = fs::read_to_string(format!("/proc/{init}/comm")).ok()?;
        let mut command = Command::new("/usr/bin/nsenter");
        command
            .args(["--all", "--target", init, "/bin/bash", "-ec", script])
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin")
            .env("KUBECONFIG", "/etc/kubernetes/admin.conf");
        // Until then, its root is the host's.
        (name == "systemd\n").then_some(command)
    }

    /// Its own in each hierarchy, below that of this process.
    fn control_groups(&self) -> Vec<PathBuf> {
        let leaf = format!("lodestate-{}-{}", std::process::id(), self.address);
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let groups = own.lines().filter_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
            let folders = match controllers.trim_start_matches("name=") {
                "" => vec!["unified", ""],
                name => vec![name],
            };
            let mut mounts = folders
                .iter()
                .map(|it| Path::new("/sys/fs/cgroup").join(it));
            let mount = mounts.find(|it| it.join("cgroup.procs").exists())?;
            Some(mount.join(group).join(&leaf))
        });
        groups.collect()
    }
}

pub(super) fn make_key(path: &Path) {
    run(Command::new("ssh-keygen")
        .args(["-t", "ed25519", "-N", "", "-C", "", "-f"])
        .arg(path))
    .ok();
}

/// Whether the control group is gone. It stays while a process is in it.
fn remove_group(group: &Path) -> bool {
    let Ok(entries) = fs::read_dir(group) else {
        return true;
    };
    let mut inner = entries
        .flatten()
        .map(|it| it.path())
        .filter(|it| it.is_dir());
    inner.all(|it| remove_group(&it)) && fs::remove_dir(group).is_ok()
}
