use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::download::Progress;
use crate::error::{Error, Result};
use crate::package::{HELM, SUPPORTED};

/// The path of helm 3 or 4 from `PATH`, or else of a pinned release in the cache.
///
/// Each call runs or hashes the program, so keep the answer for the length of a run.
pub async fn helm(progress: &Progress) -> Result<PathBuf> {
    let candidates: Vec<PathBuf> = which::which_all("helm").into_iter().flatten().collect();
    for candidate in candidates {
        if is_usable(&candidate).await {
            return Ok(candidate);
        }
    }
    if !SUPPORTED {
        return Err(Error::NoHelm);
    }
    Ok(HELM.install(progress).await?.join("bin/helm"))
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
