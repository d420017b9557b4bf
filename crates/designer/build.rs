//! Finds the web app to embed: the one that a published package ships, or else one that npm builds.
//!
//! npm works on a copy in `OUT_DIR`, so the source tree is never written to.

use std::{
    env, fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    process::Command,
};

const LOCK_FILE: &str = "package-lock.json";
const SOURCES: [&str; 6] = [
    "src",
    "index.html",
    "package.json",
    LOCK_FILE,
    "tsconfig.json",
    "vite.config.ts",
];

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(ErrorKind::NotFound)?);
    let (folder, reason_missing) = match app(&out) {
        Ok(dist) => (dist, String::new()),
        Err(reason) => {
            let empty = out.join("empty");
            fs::create_dir_all(&empty)?;
            (empty, reason)
        }
    };
    println!("cargo::rustc-env=LODESTATE_WEB_FOLDER={}", folder.display());
    println!("cargo::rustc-env=LODESTATE_WEB_MISSING={reason_missing}");
    Ok(())
}

/// The folder of the built app, or why there is none.
fn app(out: &Path) -> Result<PathBuf, String> {
    println!("cargo::rerun-if-env-changed=LODESTATE_SKIP_WEB");
    if env::var("LODESTATE_SKIP_WEB").is_ok_and(|skip| skip == "1") {
        return Err("LODESTATE_SKIP_WEB was set".to_owned());
    }
    // Only a package has Cargo.toml.orig. In a checkout, web/dist may be older than its sources.
    if Path::new("Cargo.toml.orig").exists() && Path::new("web/dist/index.html").exists() {
        return std::path::absolute("web/dist").map_err(|error| error.to_string());
    }
    SOURCES
        .iter()
        .for_each(|source| println!("cargo::rerun-if-changed=web/{source}"));
    let work = out.join("web");
    let installed = npm()
        .arg("--version")
        .output()
        .is_ok_and(|output| output.status.success());
    let built = if installed {
        build(&work)
    } else {
        Err(io::Error::other("npm was not found"))
    };
    let Err(error) = built else {
        return Ok(work.join("dist"));
    };
    // Watching a file that does not exist makes the next build try again; that would be
    // too often for those who have no Node and want none.
    println!(
        "cargo::rerun-if-{}",
        if installed {
            "changed=web/.retry"
        } else {
            "env-changed=PATH"
        }
    );
    let level = if installed && env::var_os("CI").is_some() {
        "error"
    } else {
        "warning"
    };
    let text = error.to_string();
    println!("cargo::{level}=`lodestate ui` is left out of this build:");
    text.lines()
        .for_each(|line| println!("cargo::{level}={line}"));
    Err(text.lines().next().unwrap_or_default().to_owned())
}

fn build(work: &Path) -> io::Result<()> {
    if work.join("src").exists() {
        fs::remove_dir_all(work.join("src"))?;
    }
    fs::create_dir_all(work)?;
    SOURCES
        .iter()
        .try_for_each(|source| copy(&Path::new("web").join(source), &work.join(source)))?;
    let lock = fs::read(work.join(LOCK_FILE))?;
    // A copy of the lock file that was last installed.
    let stamp = work.join("node_modules/.installed");
    if fs::read(&stamp).ok().as_ref() != Some(&lock) {
        run(
            work,
            &[
                "ci",
                "--omit=dev",
                "--ignore-scripts",
                "--prefer-offline",
                "--no-audit",
                "--no-fund",
            ],
        )?;
        fs::write(stamp, lock)?;
    }
    run(work, &["run", "build"])
}

fn npm() -> Command {
    Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" })
}

fn run(work: &Path, args: &[&str]) -> io::Result<()> {
    let output = npm().args(args).current_dir(work).output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "`npm {}` failed\n{}",
        args[0],
        String::from_utf8_lossy(&output.stderr)
    )))
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::write(to, fs::read(from)?);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?
        .try_for_each(|entry| entry.and_then(|it| copy(&it.path(), &to.join(it.file_name()))))
}
