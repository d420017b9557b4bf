//! The network, mount and process namespaces that a node lives in.
//!
//! One idle process holds them. When it is killed, the kernel ends everything inside, and
//! the node's mounts, links and routes go too.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use lodestate_sandbox::internal::{Process, SERVICE_NETWORK};

use crate::command::run;
use crate::link::{HostLink, ip};
use crate::wait::wait_for;

/// The kubelet sets these kernel parameters, which no namespace separates, and does not start if
/// it cannot. It gets plain files in their place. The rest of `/proc/sys` is read-only, except
/// for `net`, which belongs to the node's network namespace.
pub(crate) const KUBELET_PARAMETERS: &str = "vm/overcommit_memory vm/panic_on_oom kernel/panic \
    kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes";

/// The kubelet and containerd write to fixed paths, so each node gets its own.
const HOLD: &str = r#"set -e
for dir in /run/containerd /var/lib/cni /var/lib/kubelet /var/log/containers; do
  mkdir -p "$dir"; mount -t tmpfs tmpfs "$dir"
done
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for parameter in $KUBELET_PARAMETERS; do
  copy=/var/lib/kubelet/sysctl-${parameter##*/}
  cat "/proc/sys/$parameter" >"$copy"
  mount --bind "$copy" "/proc/sys/$parameter"
done
mount --make-rshared /
echo holding; sleep infinity & wait"#;

pub(super) struct Isolation {
    /// The node's address. The host can reach it, and the pods; the node has no route out.
    pub(super) address: Ipv4Addr,
    pub(super) pod_network: String,
    /// The start of a command that runs a program inside.
    pub(super) wrapper: Vec<String>,
}

impl Isolation {
    /// An error means that this machine does not allow namespaces.
    pub(super) fn create(dir: &Path) -> Result<Self, String> {
        let mut unshare = Command::new("unshare");
        unshare.env("KUBELET_PARAMETERS", KUBELET_PARAMETERS).args([
            "--net",
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-c",
            HOLD,
        ]);
        let holder =
            Process::spawn(dir, "namespaces", &mut unshare).map_err(|error| error.to_string())?;
        let id = wait_for("the node's namespaces", || match holder.id() {
            Some(id) => holder.tail().contains("holding").then_some(Ok(id)),
            None => Some(Err(format!(
                "cannot make namespaces for a node: {}",
                holder.tail()
            ))),
        })?;

        let link = HostLink::to(id)?;
        let (address, slot) = (link.address(2), link.slot);
        let pod_network = format!("10.232.{slot}.0/24");
        ip(&format!("route add {pod_network} via {address}")).ok();

        let wrapper = vec![
            "nsenter".to_owned(),
            format!("--net=/proc/{id}/ns/net"),
            format!("--mount=/proc/{id}/ns/mnt"),
            format!("--pid=/proc/{id}/ns/pid_for_children"),
            // Entering a mount namespace resets the working folder.
            "env".to_owned(),
            format!("--chdir={}", dir.display()),
        ];
        let inside = format!(
            "PATH=$PATH:/usr/sbin:/sbin
             ip link set lo up
             ip addr add {address}/24 dev eth0; ip link set eth0 up
             ip link add cni0 type bridge; ip addr add 10.232.{slot}.1/24 dev cni0; ip link set cni0 up
             ip route add {SERVICE_NETWORK} dev cni0
             nft add table inet kubelet
             nft add chain inet kubelet input '{{ type filter hook input priority 0; }}'
             nft add rule inet kubelet input iifname != lo tcp dport 10250 drop
             echo 1 >/proc/sys/net/ipv4/ip_forward
             echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables"
        );
        run(Command::new(&wrapper[0])
            .args(&wrapper[1..])
            .args(["sh", "-ec", &inside]))
        .ok();
        Ok(Self {
            address,
            pod_network,
            wrapper,
        })
    }
}
