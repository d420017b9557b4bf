//! Bare Debian servers with systemd and sshd, each in namespaces of its own.
//!
//! They share the host's kernel, so swap and the kubelet's kernel parameters are stand-ins.

mod server;
mod supplies;
mod switch;
mod system;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::server::Server;
pub use self::supplies::{NEWER, OLDER, offline_args, supplies};
use self::switch::Switch;
use self::system::SYSTEM;
use crate::needs::skip;
use crate::scratch::scratch;

/// Servers on one switch. They are `srv1` and so on, and end when this is dropped.
pub struct Servers {
    all: Vec<Server>,
    dir: PathBuf,
}

/// Boots `count` servers.
#[track_caller]
pub fn servers(count: u8) -> Option<Servers> {
    let system = SYSTEM.clone().map_or_else(skip, Some)?;
    let dir = scratch("servers");
    let switch = Arc::new(Switch::create(&dir).map_or_else(skip, Some)?);
    server::make_key(&dir.join("key"));
    let all = (1..=count).map(|number| Server::new(number, &dir, &system, &switch));
    let all = Vec::from_iter(all);
    std::thread::scope(|scope| {
        for server in &all {
            scope.spawn(|| server.install());
        }
    });
    Some(Servers { all, dir })
}

impl Servers {
    /// The private key with which `admin` and `root` log in to all of them.
    pub fn key(&self) -> PathBuf {
        self.dir.join("key")
    }
}

impl Deref for Servers {
    type Target = [Server];

    fn deref(&self) -> &[Server] {
        &self.all
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        for server in &self.all {
            server.power_off();
            server.erase();
        }
        let _ = fs::remove_file(self.key());
    }
}
