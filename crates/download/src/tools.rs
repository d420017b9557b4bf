//! The programs that a project may need: the user's own, or else a pinned release in the cache.
//!
//! Each call runs or hashes the program, so keep the answer for the length of a run.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::download::Progress;
use crate::error::{Error, Result};
use crate::package::Package;
use crate::platforms::{self, Pinned};

/// The path of helm 3 or 4.
pub async fn helm(progress: &Progress) -> Result<PathBuf> {
    let candidates: Vec<PathBuf> = which::which_all("helm").into_iter().flatten().collect();
    for candidate in candidates {
        if is_usable(&candidate).await {
            return Ok(candidate);
        }
    }
    pinned("helm 3 or 4", |it| it.helm, progress).await
}

/// The path of kustomize.
pub async fn kustomize(progress: &Progress) -> Result<PathBuf> {
    own_or_pinned("kustomize", |it| it.kustomize, progress).await
}

/// The path of sops.
pub async fn sops(progress: &Progress) -> Result<PathBuf> {
    own_or_pinned("sops", |it| it.sops, progress).await
}

async fn own_or_pinned(
    name: &'static str,
    package: fn(Pinned) -> Package,
    progress: &Progress,
) -> Result<PathBuf> {
    match which::which(name) {
        Ok(own) => Ok(own),
        Err(_) => pinned(name, package, progress).await,
    }
}

async fn pinned(
    name: &'static str,
    package: fn(Pinned) -> Package,
    progress: &Progress,
) -> Result<PathBuf> {
    let package = package(platforms::pinned(OS, ARCH).ok_or(Error::NoProgram(name))?);
    Ok(package.install(progress).await?.join(package.programs[0]))
}

async fn is_usable(helm: &Path) -> bool {
    let mut command = tokio::process::Command::new(helm);
    let output = command
        .args(["version", "--short"])
        .stdin(Stdio::null())
        .output()
        .await;
    output
        .is_ok_and(|output| output.stdout.starts_with(b"v3.") || output.stdout.starts_with(b"v4."))
}
