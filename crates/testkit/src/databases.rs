//! Images of the real databases and of restic. Like the official ones, each has one program,
//! and runs as root unless told otherwise.

use std::{fs, path::Path};

use crate::{
    cluster::Cluster,
    needs::{skip, tool},
};

impl Cluster {
    /// Puts the distribution's PostgreSQL on the node, and gives the image, whose tag is its major version.
    #[track_caller]
    pub fn load_postgresql(&self) -> Option<String> {
        let versions = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten();
        let Some(home) = versions
            .map(|it| it.path())
            .filter(|it| it.join("bin/postgres").exists())
            .max()
        else {
            return skip("PostgreSQL is not installed; scripts/test installs it");
        };
        let major = home.file_name().unwrap().to_str().unwrap();
        let programs =
            "postgres initdb pg_ctl pg_isready psql pg_dump pg_dumpall pg_restore".split(' ');
        let modules = "plpgsql dict_snowball pg_trgm libpqwalreceiver".split(' ');
        let mut files = Vec::from_iter(programs.map(|it| home.join("bin").join(it)));
        files.extend(modules.map(|it| home.join(format!("lib/{it}.so"))));
        files.extend([
            Path::new("/usr/share/postgresql").join(major),
            "/usr/share/zoneinfo/Etc".into(),
        ]);
        let image = format!("lab.test/postgres:{major}");
        self.load(&image, &files);
        Some(image)
    }

    /// The same for Valkey.
    #[track_caller]
    pub fn load_valkey(&self) -> &'static str {
        let image = "lab.test/valkey:9";
        self.load(image, &[tool("valkey-server"), tool("valkey-cli")]);
        image
    }

    /// The same for `restic`, or for `rclone`, which serves S3.
    #[track_caller]
    pub fn load_tool(&self, name: &str) -> String {
        let image = format!("lab.test/{name}:1");
        self.load(&image, &[tool(name)]);
        image
    }
}
