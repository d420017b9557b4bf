//! Programs at pinned digests: from conda-forge, or as their makers release them.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use rattler_conda_types::ChannelConfig;
use ruzstd::decoding::StreamingDecoder;
use zip::ZipArchive;

use crate::download::{Progress, download};
use crate::error::{Error, Result, on};
use crate::files::{blocking, cache_dir, digest_of, lock, private_dir};

/// Whether the packages from conda-forge run on this platform.
const SUPPORTED: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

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

/// An archive whose programs need nothing else, or one such program.
#[derive(Debug, Clone, Copy)]
pub struct Package {
    /// Its name among conda-forge's packages for linux-64, or else its URL.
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
        let url = self.url()?;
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
        let archive = download(&url, Some(self.sha256), progress).await?.path;
        blocking(move || {
            self.unpack(&archive, &dir)
                .map_err(on("unpack into", &dir))
                .map(|()| dir)
        })
        .await
    }

    fn url(self) -> Result<String> {
        if self.file.starts_with("https://") {
            return Ok(self.file.to_owned());
        }
        if !SUPPORTED {
            return Err(Error::Platform);
        }
        let channels = ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        let channels = channels.as_str().trim_end_matches('/');
        Ok(format!("{channels}/conda-forge/linux-64/{}", self.file))
    }

    fn unpack(self, archive: &Path, dir: &Path) -> io::Result<()> {
        let reader = BufReader::new(File::open(archive)?);
        if self.file.ends_with(".tar.bz2") {
            return self.extract(&mut BzDecoder::new(reader), dir);
        }
        if self.file.ends_with(".tar.gz") {
            return self.extract(&mut GzDecoder::new(reader), dir);
        }
        let Some(name) = self.file.strip_suffix(".conda") else {
            return place(&dir.join(self.programs[0]), |partial| {
                fs::copy(archive, partial)?;
                fs::set_permissions(partial, Permissions::from_mode(0o755))
            });
        };
        // It is a zip archive around a compressed tar archive.
        let mut outer = ZipArchive::new(reader)?;
        let content = outer.by_name(&format!("pkg-{name}.tar.zst"))?;
        let mut content = StreamingDecoder::new(content).map_err(io::Error::other)?;
        self.extract(&mut content, dir)
    }

    fn extract(self, tar: &mut dyn Read, dir: &Path) -> io::Result<()> {
        let mut archive = tar::Archive::new(tar);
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
            place(&program, |partial| entry.unpack(partial).map(drop))?;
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

/// Puts `program` in place in one step, once `write` has made it under another name.
fn place(program: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let partial = program.with_extension("partial");
    fs::create_dir_all(program.parent().unwrap_or(program))?;
    write(&partial)?;
    fs::write(program.with_extension("sha256"), digest_of(&partial)?)?;
    fs::rename(partial, program)
}

/// Whether a program is still what was unpacked from its verified archive.
fn is_intact(program: &Path) -> bool {
    fs::read_to_string(program.with_extension("sha256"))
        .is_ok_and(|recorded| digest_of(program).is_ok_and(|found| found == recorded))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_release_gives_a_program_that_runs_whether_it_is_packed_or_not() {
        let work = tempfile::tempdir().unwrap();
        let shell = |script: &str| {
            let mut sh = Command::new("sh");
            sh.args(["-ec", script]).current_dir(work.path());
            String::from_utf8(sh.output().unwrap().stdout).unwrap()
        };
        shell(
            "mkdir os; echo 'echo hello' | tee bare >os/tool; chmod +x os/tool; tar -czf a.tar.gz os",
        );
        for file in ["a.tar.gz", "bare"] {
            let package = Package {
                file,
                sha256: "",
                programs: &["os/tool"],
            };
            let dir = work.path().join(format!("from-{file}"));
            package.unpack(&work.path().join(file), &dir).unwrap();
            assert!(is_intact(&dir.join("os/tool")));
            assert_eq!(shell(&format!("from-{file}/os/tool")), "hello\n");
        }
    }
}
