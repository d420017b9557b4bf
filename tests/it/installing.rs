//! A release's archive, and the script that installs it.

use std::{env::consts, fs, os::unix::fs::PermissionsExt, process::Command};

use lodestate_testkit::{run, scratch};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts");

#[test]
fn the_script_installs_what_is_packed_and_keeps_the_old_program_if_that_is_damaged() {
    let work = scratch("install");
    let system = match consts::OS {
        "macos" => "apple-darwin",
        _ => "unknown-linux-musl",
    };
    let target = format!("{}-{system}", consts::ARCH);
    // The real one takes seconds to compress.
    let program = work.join("lodestate");
    fs::write(&program, "#!/bin/sh\necho lodestate 1.2.3").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let mut pack = Command::new(format!("{SCRIPTS}/pack"));
    run(pack
        .args(["./lodestate", &target, "dist"])
        .current_dir(&work))
    .ok();

    let install = |folder: &str| {
        let mut script = Command::new(format!("{SCRIPTS}/install.sh"));
        script.env("HOME", work.join("my home"));
        run(script.env(
            "LODESTATE_RELEASE_URL",
            format!("file://{}/{folder}", work.display()),
        ))
    };
    install("dist")
        .ok()
        .says("Installed lodestate 1.2.3")
        .says("PATH");
    install("nowhere").fails().says("cannot download");
    fs::write(
        work.join(format!("dist/lodestate-{target}.tar.gz")),
        "other",
    )
    .unwrap();
    install("dist")
        .fails()
        .says("does not have its published digest");

    let bin = work.join("my home/.local/bin");
    run(&mut Command::new(bin.join("lodestate")))
        .ok()
        .says("1.2.3");
    assert_eq!(fs::read_dir(bin).unwrap().count(), 1);
}
