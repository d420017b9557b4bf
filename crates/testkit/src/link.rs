//! The link from the host into a network namespace. It goes with that namespace.

use std::net::Ipv4Addr;
use std::process::Command;

use crate::command::{Output, run};
use crate::needs::find_program;

/// Link names are unique on a host, so making the link claims its subnets against other test runs.
pub(crate) struct HostLink {
    pub(crate) slot: u8,
}

impl HostLink {
    /// Its other end is `eth0` in the namespace of the process `id`.
    pub(crate) fn to(id: u32) -> Result<Self, String> {
        let claim = |slot: &u8| {
            ip(&format!(
                "link add lodestate{slot} up type veth peer name eth0 netns {id}"
            ))
        };
        let slot = (0..64)
            .find(|slot| claim(slot).exit_code == Some(0))
            .ok_or("cannot make a veth link")?;
        let link = Self { slot };
        ip(&format!(
            "address add {}/24 dev lodestate{slot}",
            link.address(1)
        ))
        .ok();
        Ok(link)
    }

    /// An address in its subnet. The host has the first.
    pub(crate) fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(10, 231, self.slot, host)
    }
}

pub(crate) fn ip(line: &str) -> Output {
    run(Command::new(find_program("ip").unwrap()).args(line.split(' ')))
}
