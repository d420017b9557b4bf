//! The two networks that a test's servers share. Neither has a way out.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use lodestate_sandbox::internal::Process;

use crate::command::run;
use crate::link::HostLink;
use crate::wait::wait_for;

/// A network namespace with a bridge for each network. It is also the servers' gateway.
pub(super) struct Switch {
    holder: Process,
    link: HostLink,
}

impl Switch {
    pub(super) fn create(dir: &Path) -> Result<Self, String> {
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "sh", "-c", "echo holding; exec sleep infinity"]);
        let holder = Process::spawn(dir, "switch", &mut unshare).map_err(|it| it.to_string())?;
        let id = wait_for("the switch", || match holder.id() {
            Some(id) => holder.tail().contains("holding").then_some(Ok(id)),
            None => Some(Err(format!("cannot make a namespace: {}", holder.tail()))),
        })?;
        let switch = Self {
            holder,
            link: HostLink::to(id)?,
        };
        let gateway = switch.gateway();
        let setup = format!(
            "PATH=$PATH:/usr/sbin:/sbin
             for name in public private; do ip link add $name up type bridge; done
             ip link set eth0 master public up
             ip address add {gateway}/24 dev public
             echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables
             echo 1 >/proc/sys/net/ipv4/ip_forward"
        );
        run(Command::new("nsenter").args([
            "--net",
            "--target",
            &id.to_string(),
            "sh",
            "-ec",
            &setup,
        ]))
        .ok();
        Ok(switch)
    }

    pub(super) fn id(&self) -> u32 {
        self.holder.id().unwrap()
    }

    pub(super) fn gateway(&self) -> Ipv4Addr {
        self.public(254)
    }

    /// On the network that the tests reach, and that has the default route.
    pub(super) fn public(&self, host: u8) -> Ipv4Addr {
        self.link.address(host)
    }

    pub(super) fn private(host: u8) -> Ipv4Addr {
        Ipv4Addr::new(192, 168, 77, host)
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.holder.stop();
    }
}
