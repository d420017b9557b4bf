//! Container images, built from local programs and imported without a registry.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use crate::command::run;
use crate::needs::find_program;
use crate::scratch::scratch;

/// A shell with `httpd`, `nc`, `wget` and `nslookup`. It is always on the node.
pub const BUSYBOX: &str = "lab.test/busybox:1";
/// The real Traefik. It is on the node after [`crate::Cluster::load_traefik`].
pub const TRAEFIK: &str = "lab.test/traefik:v3.7.1";
pub(crate) const PAUSE: &str = "lab.test/pause:1";

/// Go's position-independent programs need the loader, and no library.
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// Imports what [`archive`] makes.
pub(crate) fn import(socket: &Path, name: &str, config: Value, programs: &[PathBuf]) {
    let dir = scratch("image");
    let image = dir.join("image.tar");
    archive(&image, name, config, programs);
    run(Command::new("ctr")
        .arg("-a")
        .arg(socket)
        .args(["-n", "k8s.io", "images", "import"])
        .arg(image))
    .ok();
    fs::remove_dir_all(dir).unwrap();
}

/// Writes an image of busybox and the `programs`. `config` holds its `Entrypoint` or `Cmd`. A folder
/// among those keeps its path, and so does a file in `/usr/lib`.
pub fn archive(image: &Path, name: &str, mut config: Value, programs: &[PathBuf]) {
    let dir = scratch("layer");
    let layer = dir.join("layer.tar");
    let digest = write_layer(&layer, programs).unwrap();
    config["Env"] = json!(["PATH=/bin"]);
    let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{digest}")]});
    let config =
        json!({"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs});
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    fs::write(dir.join("config.json"), config.to_string()).unwrap();
    fs::write(dir.join("manifest.json"), manifest.to_string()).unwrap();

    let mut archive = Builder::new(File::create(image).unwrap());
    for file in ["config.json", "manifest.json", "layer.tar"] {
        archive.append_path_with_name(dir.join(file), file).unwrap();
    }
    archive.finish().unwrap();
    fs::remove_dir_all(dir).unwrap();
}

/// Gives the layer's digest.
fn write_layer(path: &Path, programs: &[PathBuf]) -> io::Result<String> {
    let busybox = find_program("busybox").unwrap();
    let mut layer = Builder::new(Hashing(File::create(path)?, Sha256::new()));
    for (dir, mode) in [
        ("bin", 0o755),
        ("etc", 0o755),
        ("lib64", 0o755),
        ("tmp", 0o1777),
        ("usr", 0o755),
        ("usr/local", 0o755),
    ] {
        layer.append_data(&mut empty(EntryType::Directory, mode), dir, io::empty())?;
    }
    layer.append_link(
        &mut empty(EntryType::Symlink, 0o777),
        "usr/local/bin",
        "/bin",
    )?;
    layer.append_path_with_name(LOADER, &LOADER[1..])?;
    for library in BTreeSet::from_iter(programs.iter().flat_map(|it| libraries(it))) {
        layer.append_path_with_name(&library, &library[1..])?;
    }
    for program in programs.iter().chain([&busybox]) {
        let own_path = program.strip_prefix("/").unwrap();
        let in_bin = Path::new("bin").join(program.file_name().unwrap());
        if program.is_dir() {
            layer.append_dir_all(own_path, program)?;
        } else if program.starts_with("/usr/lib") {
            layer.append_path_with_name(program, own_path)?;
            layer.append_link(&mut empty(EntryType::Symlink, 0o777), in_bin, program)?;
        } else {
            layer.append_path_with_name(program, in_bin)?;
        }
    }
    for applet in run(Command::new(busybox).arg("--list"))
        .ok()
        .stdout
        .lines()
        .filter(|name| *name != "busybox")
    {
        layer.append_link(
            &mut empty(EntryType::Symlink, 0o777),
            format!("bin/{applet}"),
            "busybox",
        )?;
    }
    Ok(hex::encode(layer.into_inner()?.1.finalize()))
}

fn libraries(program: &Path) -> Vec<String> {
    let listing = run(Command::new("ldd").arg(program)).stdout;
    let paths = listing.lines().filter_map(|it| it.split_once("=> "));
    let paths = paths.filter_map(|(_, rest)| rest.split(' ').next());
    paths.map(str::to_owned).collect()
}

fn empty(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header
}

struct Hashing(File, Sha256);

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
