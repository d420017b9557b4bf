//! Where a node's programs and image archives come from. All pass through this machine, so a
//! server needs no internet for them, and what is downloaded is pinned in the lock file.

use std::path::{Path, PathBuf};

use lodestate_download::{Download, Progress};
use lodestate_model::{FilePath, servers::Kubeadm};
use serde::Serialize;

use crate::{
    code::Code,
    error::{Error, Result},
    inputs::{LockFile, glob},
};

const KUBERNETES: &str = "https://dl.k8s.io/release/v{version}/bin/linux/{arch}";
const CNI: &str = "https://github.com/containernetworking/plugins/releases/download/v1.7.1/cni-plugins-linux-{arch}-v1.7.1.tgz";
const PLUGINS: [&str; 4] = ["bridge", "host-local", "loopback", "portmap"];
const PLUGIN_FOLDER: &str = "/opt/cni/bin";

/// A file that is put on a server.
pub(crate) struct Program {
    /// A path or URL.
    source: String,
    pub(crate) destination: String,
    /// If it is an archive, what is unpacked from it into the `destination`.
    pub(crate) members: &'static [&'static str],
    /// Whether it must have the cluster's version.
    pub(crate) is_versioned: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Archive {
    #[serde(skip)]
    pub(crate) path: PathBuf,
    pub(crate) sha256: String,
}

fn expanded(
    source: Option<&FilePath>,
    usual: &str,
    settings: &Kubeadm,
    architecture: &str,
) -> String {
    let source = source.map_or(usual, |it| &it.0).trim_end_matches('/');
    let versioned = source.replace("{version}", &settings.version.to_string());
    versioned.replace("{arch}", architecture)
}

impl Program {
    /// `kubeadm`, `kubelet` or `kubectl`.
    pub(crate) fn kubernetes(name: &str, settings: &Kubeadm, architecture: &str) -> Self {
        let folder = expanded(
            settings.programs.kubernetes.as_ref(),
            KUBERNETES,
            settings,
            architecture,
        );
        Self {
            source: format!("{folder}/{name}"),
            destination: format!("/usr/local/bin/{name}"),
            members: &[],
            is_versioned: true,
        }
    }

    /// All that a new node needs.
    pub(crate) fn all(settings: &Kubeadm, architecture: &str) -> Vec<Self> {
        let names = ["kubeadm", "kubelet", "kubectl"];
        let mut all = Vec::from(names.map(|it| Self::kubernetes(it, settings, architecture)));
        let source = expanded(settings.programs.cni.as_ref(), CNI, settings, architecture);
        if Path::new(&source).is_dir() {
            all.extend(PLUGINS.map(|name| Self {
                source: format!("{source}/{name}"),
                destination: format!("{PLUGIN_FOLDER}/{name}"),
                members: &[],
                is_versioned: false,
            }));
        } else {
            all.push(Self {
                source,
                destination: PLUGIN_FOLDER.to_owned(),
                members: &PLUGINS,
                is_versioned: false,
            });
        }
        all
    }

    fn is_url(&self) -> bool {
        self.source.contains("://")
    }

    /// Fails if it is a file that is missing. It downloads nothing.
    pub(crate) fn check(&self) -> Result<()> {
        match self.is_url() || Path::new(&self.source).is_file() {
            true => Ok(()),
            false => Err(Error::of(
                Code::File,
                format!("`programs`: there is no file {}", self.source),
            )),
        }
    }

    pub(crate) async fn fetch(&self, lock: &LockFile, progress: &Progress) -> Result<Download> {
        if !self.is_url() {
            return local(self.source.as_ref()).await;
        }
        let mut url =
            url::Url::parse(&self.source).map_err(|error| Error::of(Code::Download, error))?;
        let _ = (url.set_username(""), url.set_password(None));
        let expected = match lock.digest(url.as_str()) {
            Some(pinned) => pinned.to_owned(),
            None => published_digest(&self.source, progress).await?,
        };
        let download =
            lodestate_download::download(&self.source, Some(&expected), progress).await?;
        lock.pin_download(url.as_str(), &download.sha256);
        Ok(download)
    }
}

async fn published_digest(url: &str, progress: &Progress) -> Result<String> {
    let sums = lodestate_download::download(&format!("{url}.sha256"), None, progress).await?;
    let sums = tokio::fs::read_to_string(sums.path)
        .await
        .unwrap_or_default();
    Ok(sums
        .split_whitespace()
        .next()
        .unwrap_or_default()
        .to_owned())
}

async fn local(path: &Path) -> Result<Download> {
    let found = lodestate_download::existing(path.to_owned()).await?;
    found.ok_or_else(|| Error::of(Code::File, format!("there is no file {}", path.display())))
}

/// The image archives for nodes of this `architecture`.
pub(super) async fn archives(settings: &Kubeadm, architecture: &str) -> Result<Vec<Archive>> {
    let mut all = Vec::new();
    for pattern in &settings.images.archives {
        let pattern = expanded(Some(pattern), "", settings, architecture);
        let paths = glob(pattern.as_ref()).unwrap_or_default();
        if paths.is_empty() {
            return Err(Error::of(
                Code::File,
                format!("`images.archives`: there is no file {pattern}"),
            ));
        }
        for path in paths {
            let Download { path, sha256 } = local(&path).await?;
            all.push(Archive { path, sha256 });
        }
    }
    Ok(all)
}
