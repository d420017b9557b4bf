//! The disk that every server starts from. It is built once, and kept in the cache.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use crate::command::run;
use crate::needs::find_program;

const RECIPE: &str = include_str!("system.sh");

/// An error is a reason to skip.
pub(super) static SYSTEM: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    if !rustix::process::geteuid().is_root() {
        return Err("a server needs root".into());
    }
    for name in [
        "mmdebstrap",
        "apt-ftparchive",
        "ssh",
        "ip",
        "busybox",
        "nft",
    ] {
        find_program(name)?;
    }
    let systems = lodestate_download::cache_dir().unwrap().join("servers");
    fs::create_dir_all(&systems).unwrap();
    let lock = File::create(systems.join("lock")).unwrap();
    lock.lock().unwrap();
    let system = systems.join(hex::encode(&Sha256::digest(RECIPE)[..8]));
    if system.exists() {
        return Ok(system);
    }
    let partial = system.with_extension("partial");
    let _ = fs::remove_dir_all(&partial);
    // In its own mount namespace, a build that is killed leaves nothing mounted.
    let build = run(Command::new("unshare")
        .args(["--mount", "sh", "-c", RECIPE, "sh"])
        .arg(&partial));
    if build.exit_code != Some(0) {
        return Err(format!("cannot build a server's disk: {}", build.stderr));
    }
    fs::rename(partial, &system).unwrap();
    Ok(system)
});
