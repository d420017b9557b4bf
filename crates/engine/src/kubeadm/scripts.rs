//! The scripts that run on servers. Each says what it does in its first line.

use crate::ssh::Script;

const COMMON: &str = include_str!("scripts/common.bash");
const STEP: &str = include_str!("scripts/step.bash");

pub(super) const BOOT: &str = include_str!("scripts/boot.sh");
pub(super) const INSPECT: &str = include_str!("scripts/inspect.bash");
pub(crate) const CONFIGURE: &str = include_str!("scripts/configure.bash");
pub(crate) const ENTER: &str = include_str!("scripts/enter.bash");
pub(crate) const INVITE: &str = include_str!("scripts/invite.bash");
pub(crate) const KUBECTL: &str = include_str!("scripts/kubectl.bash");
pub(crate) const LOAD_IMAGE: &str = include_str!("scripts/load-image.bash");
pub(crate) const LOCK: &str = include_str!("scripts/lock.bash");
pub(crate) const MARK: &str = include_str!("scripts/mark.bash");
pub(crate) const NODE_KUBECONFIG: &str = include_str!("scripts/node-kubeconfig.bash");
pub(crate) const PACKAGES: &str = include_str!("scripts/packages.bash");
pub(crate) const REMOVE_MEMBER: &str = include_str!("scripts/remove-member.bash");
pub(crate) const RENEW: &str = include_str!("scripts/renew.bash");
pub(crate) const RENEW_KUBELET: &str = include_str!("scripts/renew-kubelet.bash");
pub(crate) const RESET: &str = include_str!("scripts/reset.bash");
pub(crate) const UPGRADE_CONTROL_PLANE: &str = include_str!("scripts/upgrade-control-plane.bash");
pub(crate) const SHARE_KUBELET_CONFIG: &str = include_str!("scripts/share-kubelet-config.bash");
pub(crate) const UPGRADE_KUBELET: &str = include_str!("scripts/upgrade-kubelet.bash");
pub(crate) const UPLOAD: &str = include_str!("scripts/upload.bash");
pub(crate) const VOLUMES: &str = include_str!("scripts/volumes.bash");

/// One that ends with its connection.
pub(crate) fn plain(body: &str) -> Script {
    Script::new(&[COMMON, body])
}

/// One that changes the server, and goes on to its end whatever becomes of the run.
pub(crate) fn step(body: &str) -> Script {
    Script::new(&[COMMON, STEP, body])
}
