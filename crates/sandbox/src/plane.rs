//! The named control planes of this user.

use std::fs;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use lodestate_download::{
    Progress,
    files::{blocking, cache_dir, dir_from_env, lock, private_dir, write_private},
    on,
};
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::launch::{Launch, PROGRAMS};
use crate::process::{Process, stop_all};

const FIRST: &str = "default";
/// Marks our folders: the user may keep other things beside them.
const EXTENSION: &str = "plane";
/// Holds the plane's name. It is written last, so a start that was interrupted never
/// counts as running.
const READY: &str = "ready";

/// A running control plane. It runs on until [`down`], whatever becomes of this value or
/// this process.
#[derive(Debug, Clone)]
pub struct ControlPlane {
    name: String,
    dir: PathBuf,
}

impl ControlPlane {
    /// The name that was given to [`up`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    fn running_in(dir: &Path) -> Option<Self> {
        let name = fs::read_to_string(dir.join(READY)).ok()?;
        let running = PROGRAMS
            .iter()
            .all(|program| Process::named(dir, program).id().is_some());
        running.then(|| Self {
            name,
            dir: dir.to_owned(),
        })
    }
}

/// Starts the control plane of this name unless it runs already. One that has died is
/// replaced by an empty one.
pub async fn up(name: &str, progress: &Progress) -> Result<ControlPlane> {
    let dir = root()?.join(folder_name(name));
    let _lock = lock(dir.with_extension("lock")).await?;
    if let Some(plane) = ControlPlane::running_in(&dir) {
        return Ok(plane);
    }
    remove(dir.clone()).await?;
    let context = if name == FIRST {
        "lodestate-sandbox".into()
    } else {
        format!("lodestate-sandbox-{name}")
    };
    let launch = Launch {
        dir,
        context,
        address: Ipv4Addr::LOCALHOST,
        wrapper: Vec::new(),
    };
    launch.start(progress).await?;
    write_private(&launch.dir.join(READY), name)?;
    Ok(ControlPlane {
        name: name.to_owned(),
        dir: launch.dir,
    })
}

/// The running control planes: `default` first, and the rest by name.
pub fn list() -> Result<Vec<ControlPlane>> {
    let mut planes: Vec<_> = folders()?
        .iter()
        .filter_map(|dir| ControlPlane::running_in(dir))
        .collect();
    planes.sort_by_key(|plane| (plane.name != FIRST, plane.name.clone()));
    Ok(planes)
}

/// Stops every control plane and deletes its data. Gives the number that were running.
pub async fn down() -> Result<usize> {
    let mut stopped = 0;
    for dir in folders()? {
        let _lock = lock(dir.with_extension("lock")).await?;
        stopped += usize::from(ControlPlane::running_in(&dir).is_some());
        remove(dir).await?;
    }
    Ok(stopped)
}

fn root() -> Result<PathBuf> {
    match dir_from_env("LODESTATE_SANDBOX_DIR") {
        Some(dir) => Ok(private_dir(&dir)?),
        None => Ok(private_dir(&cache_dir()?.join("sandbox"))?),
    }
}

fn folders() -> Result<Vec<PathBuf>> {
    let root = root()?;
    let paths = fs::read_dir(&root)
        .map_err(on("read", &root))?
        .flatten()
        .map(|entry| entry.path());
    Ok(paths
        .filter(|path| path.is_dir() && path.extension() == Some(EXTENSION.as_ref()))
        .collect())
}

/// Names come from projects and may hold anything, so an unusual one is replaced by its digest.
fn folder_name(name: &str) -> String {
    let plain = (1..64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    format!(
        "{}.{EXTENSION}",
        if plain {
            name.to_owned()
        } else {
            hex::encode(Sha256::digest(name))
        }
    )
}

async fn remove(dir: PathBuf) -> Result<()> {
    blocking(move || {
        stop_all(&dir);
        match fs::remove_dir_all(&dir) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(on("remove", &dir)(error).into())
            }
            _ => Ok(()),
        }
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_stays_inside_the_folder() {
        assert_eq!(folder_name("default"), "default.plane");
        for name in ["", "..", "../x", "shop/cluster", &"x".repeat(300)] {
            assert!(
                folder_name(name).len() == 70 && !folder_name(name).contains('/'),
                "{name}"
            );
        }
    }
}
