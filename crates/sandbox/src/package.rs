//! Programs from conda-forge packages at pinned digests.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use rattler_conda_types::ChannelConfig;
use rattler_package_streaming::{read::stream_tar_bz2, seek::stream_conda_content};

use crate::download::{Progress, download};
use crate::error::{Error, Result, on};
use crate::files::{blocking, cache_dir, digest_of, lock, private_dir};

/// Whether the pinned packages run on this platform.
pub(crate) const SUPPORTED: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// The API server and the controller manager.
pub const KUBERNETES_SERVER: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["bin/kube-apiserver", "bin/kube-controller-manager"],
};

/// The API server's store.
pub const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["bin/etcd"],
};

/// Helm, for users who have none.
pub const HELM: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    programs: &["bin/helm"],
};

/// Kustomize, likewise.
pub const KUSTOMIZE: Package = Package {
    file: "kustomize-5.8.1-ha8f183a_0.conda",
    sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
    programs: &["bin/kustomize"],
};

/// SOPS, likewise.
pub const SOPS: Package = Package {
    file: "go-sops-3.13.1-hfc2019e_1.conda",
    sha256: "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9",
    programs: &["bin/sops"],
};

/// A linux-64 package whose programs need no other package.
#[derive(Debug, Clone, Copy)]
pub struct Package {
    /// The archive's name in the channel.
    pub file: &'static str,
    /// The archive's digest.
    pub sha256: &'static str,
    /// The paths to unpack.
    pub programs: &'static [&'static str],
}

impl Package {
    /// Gives the folder that the programs' paths are relative to, fetching and unpacking
    /// if need be.
    pub async fn install(self, progress: &Progress) -> Result<PathBuf> {
        if !SUPPORTED {
            return Err(Error::Platform);
        }
        let dir = private_dir(&cache_dir()?.join("tools").join(self.sha256))?;
        let _lock = lock(dir.join("lock")).await?;
        let checked = dir.clone();
        if blocking(move || {
            self.programs
                .iter()
                .all(|program| is_intact(&checked.join(program)))
        })
        .await
        {
            return Ok(dir);
        }
        let channels = ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        let url = format!(
            "{}/conda-forge/linux-64/{}",
            channels.as_str().trim_end_matches('/'),
            self.file
        );
        let archive = download(&url, Some(self.sha256), progress).await?.path;
        blocking(move || {
            self.unpack(&archive, &dir)
                .map_err(on("unpack into", &dir))
                .map(|()| dir)
        })
        .await
    }

    fn unpack(self, archive: &Path, dir: &Path) -> io::Result<()> {
        let reader = BufReader::new(File::open(archive)?);
        if self.file.ends_with(".conda") {
            self.extract(stream_conda_content(reader).map_err(io::Error::other)?, dir)
        } else {
            self.extract(stream_tar_bz2(reader), dir)
        }
    }

    fn extract(self, mut archive: tar::Archive<impl Read>, dir: &Path) -> io::Result<()> {
        let mut missing = self.programs.to_vec();
        for entry in archive.entries()? {
            let mut entry = entry?;
            let Some(index) = missing
                .iter()
                .position(|name| *entry.path_bytes() == *name.as_bytes())
            else {
                continue;
            };
            let program = dir.join(missing.swap_remove(index));
            let partial = program.with_extension("partial");
            fs::create_dir_all(program.parent().unwrap_or(dir))?;
            entry.unpack(&partial)?;
            fs::write(program.with_extension("sha256"), digest_of(&partial)?)?;
            fs::rename(partial, program)?;
            if missing.is_empty() {
                return Ok(());
            }
        }
        Err(io::Error::other(format!(
            "{} has no {}",
            self.file,
            missing.join(", ")
        )))
    }
}

/// Whether a program is still what was unpacked from its verified archive.
fn is_intact(program: &Path) -> bool {
    fs::read_to_string(program.with_extension("sha256"))
        .is_ok_and(|recorded| digest_of(program).is_ok_and(|found| found == recorded))
}
