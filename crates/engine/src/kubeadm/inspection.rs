//! What one look at a server finds.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use lodestate_model::{SecretText, servers::Version};
use serde_json::Value;
use x509_parser::pem::parse_x509_pem;

use super::scripts;
use crate::{error::Result, ssh::Connection};

#[derive(Clone, Default)]
pub(crate) struct Inspection {
    /// Such as `Debian GNU/Linux 12 (bookworm)`.
    pub(crate) system: String,
    pub(crate) is_debian: bool,
    pub(crate) has_systemd: bool,
    /// As `uname -m` has it.
    pub(crate) machine: String,
    pub(crate) hostname: String,
    /// By its own clock.
    pub(crate) now: Timestamp,
    pub(crate) cpus: u64,
    pub(crate) memory_kib: u64,
    /// The size in bytes of the disk that has its volumes.
    pub(crate) disk: u64,
    /// Its address at which SSH has arrived.
    pub(crate) arrival: Option<Ipv4Addr>,
    pub(crate) addresses: Vec<Ipv4Addr>,
    /// The networks that it reaches with no router.
    pub(crate) links: Vec<Ipv4Net>,
    /// Whether a step of some run is under way.
    pub(crate) is_busy: bool,
    /// Whether it has an API server that is ready.
    pub(crate) is_serving: bool,
    /// A path that shows it to be a node of some cluster.
    pub(crate) trace: Option<String>,
    /// One that shows it to have the kubelet from a package.
    pub(crate) package: Option<String>,
    pub(crate) marks: BTreeMap<String, String>,
    /// For each file that Lodestate has written, the digest of what it was to hold, or `edited`.
    pub(crate) files: BTreeMap<String, String>,
    /// The names of the folders of its volumes.
    pub(crate) volumes: BTreeSet<String>,
    /// A digest of the certificate of its cluster's CA.
    pub(crate) authority: Option<String>,
    /// On a master, the kubeconfig of the cluster's administrator.
    pub(crate) admin: Option<SecretText>,
    /// The validity of the control plane's certificate that expires first.
    pub(crate) certificate: Option<Validity>,
    pub(crate) kubelet_certificate: Option<Validity>,
    /// Those of its static pods, by their names.
    pub(crate) images: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Validity {
    pub(crate) from: Timestamp,
    pub(crate) until: Timestamp,
}

/// How far a server has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// kubeadm has not run on it.
    Bare,
    /// kubeadm has not come to its end, so it takes a reset.
    Broken,
    Member,
}

impl Inspection {
    /// A step that is under way is waited for, up to `timeout` seconds.
    pub(crate) async fn of(connection: &Connection, timeout: u64) -> Result<Self> {
        let script = scripts::plain(scripts::INSPECT).with("timeout", timeout);
        let mut found = Self::default();
        for line in connection.run(&script, None).await?.lines() {
            let (name, value) = line.split_once(' ').unwrap_or((line, ""));
            found.add(name, value.trim());
        }
        Ok(found)
    }

    fn add(&mut self, name: &str, value: &str) {
        let number = || value.parse().unwrap_or_default();
        let (first, rest) = value.split_once(' ').unwrap_or((value, ""));
        match name {
            "system" => self.system = value.into(),
            "family" => {
                self.is_debian = value.split(' ').any(|it| matches!(it, "debian" | "ubuntu"))
            }
            "systemd" => self.has_systemd = true,
            "machine" => self.machine = value.into(),
            "hostname" => self.hostname = value.to_lowercase(),
            "now" => self.now = at(value.parse().unwrap_or_default()),
            "cpus" => self.cpus = number(),
            "memory" => self.memory_kib = number(),
            "disk" => self.disk = number(),
            "arrival" => self.arrival = value.parse().ok(),
            "address" => self.addresses.extend(value.parse::<Ipv4Addr>().ok()),
            "link" => self.links.extend(value.parse::<Ipv4Net>().ok()),
            "busy" => self.is_busy = true,
            "serving" => self.is_serving = true,
            "trace" => self.trace = Some(value.into()),
            "package" => self.package = Some(value.into()),
            "mark" => drop(self.marks.insert(first.into(), decoded(rest))),
            "file" => drop(self.files.insert(first.into(), rest.into())),
            "volume" => drop(self.volumes.insert(value.into())),
            "authority" => self.authority = Some(first.into()),
            "admin" => self.admin = Some(SecretText::new(decoded(value))),
            "certificate" => {
                let both = self.certificate.into_iter().chain(Validity::of(value));
                self.certificate = both.min_by_key(|it| it.until);
            }
            "kubelet-certificate" => self.kubelet_certificate = Validity::of(value),
            "image" => drop(self.images.insert(first.into(), rest.into())),
            _ => {}
        }
    }

    pub(crate) fn mark(&self, name: &str) -> Option<&str> {
        self.marks.get(name).map(String::as_str)
    }

    /// A mark that is JSON; null if there is none.
    pub(crate) fn settings(&self, mark: &str) -> Value {
        serde_json::from_str(self.mark(mark).unwrap_or_default()).unwrap_or_default()
    }

    pub(crate) fn stage(&self) -> Stage {
        match self.mark("stage") {
            None | Some("preparing") => Stage::Bare,
            Some("member") => Stage::Member,
            Some(_) => Stage::Broken,
        }
    }

    /// As Kubernetes names it; none if it is not supported.
    pub(crate) fn architecture(&self) -> Option<&'static str> {
        match self.machine.as_str() {
            "x86_64" => Some("amd64"),
            "aarch64" => Some("arm64"),
            _ => None,
        }
    }

    /// The tag of a static pod's image.
    pub(crate) fn tag_of(&self, pod: &str) -> Option<&str> {
        Some(self.images.get(pod)?.rsplit_once(':')?.1)
    }

    /// Those of its API server, controller manager and scheduler.
    pub(crate) fn control_plane_versions(&self) -> impl Iterator<Item = Version> {
        let pods = [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ];
        pods.into_iter()
            .filter_map(|it| self.tag_of(it)?.parse().ok())
    }
}

impl Validity {
    /// The validity of a certificate in PEM and base64; none for a CA's, which kubeadm does not renew.
    fn of(encoded: &str) -> Option<Self> {
        let (_, pem) = parse_x509_pem(decoded(encoded).as_bytes()).ok()?;
        let certificate = pem.parse_x509().ok().filter(|it| !it.is_ca())?;
        let validity = certificate.validity();
        Some(Self {
            from: at(validity.not_before.timestamp()),
            until: at(validity.not_after.timestamp()),
        })
    }

    /// Whether two thirds of it have passed.
    pub(crate) fn is_due(self, now: Timestamp) -> bool {
        self.until.duration_since(now) < self.until.duration_since(self.from) / 3
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

fn decoded(text: &str) -> String {
    String::from_utf8_lossy(&STANDARD.decode(text).unwrap_or_default()).into_owned()
}
