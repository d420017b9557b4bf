//! The lock that keeps two runs off one cluster's servers.

use std::time::Duration;

use crate::{
    code::Code,
    error::{Error, Result},
    kubeadm::{Role, Sites, scripts},
    plan::Plan,
    ssh::Held,
};

pub(crate) struct ServerLock(Vec<Held>);

impl ServerLock {
    /// Locks the masters of every cluster that `plan` has steps for. Each run takes them in
    /// one order, so no two wait for each other.
    pub(crate) async fn acquire(plan: &Plan, sites: &Sites, timeout: Duration) -> Result<Self> {
        let procedures = plan
            .procedures
            .iter()
            .filter(|it| it.steps().any(|step| step.is_change()));
        let machines = procedures.flat_map(|it| &it.site.machines);
        let mut masters =
            Vec::from_iter(machines.filter(|it| it.role == Role::Master || it.has_control_plane()));
        masters.sort_by_key(|it| (&it.node, it.address));
        let mut all = Vec::new();
        for master in masters {
            let name = &master.server.name;
            let connection = sites.connections.to(&master.server).await?;
            let hold = async |timeout: u64| {
                let script = scripts::plain(scripts::LOCK).with("timeout", timeout);
                connection.hold(&script, "locked").await
            };
            let mut held = hold(0).await?;
            if held.is_none() {
                sites.reporter.notice(format!(
                    "Waiting for another run, which holds the lock on `{name}`"
                ));
                held = hold(timeout.as_secs().max(1)).await?;
            }
            let busy = || {
                Error::of(
                    Code::Locked,
                    format!(
                        "another run still holds the lock on `{name}`: try again when it has ended"
                    ),
                )
            };
            all.push(held.ok_or_else(busy)?);
        }
        Ok(Self(all))
    }

    pub(super) fn require(&self) -> Result<()> {
        match self.0.iter().all(Held::is_running) {
            true => Ok(()),
            false => Err(Error::of(
                Code::LockLost,
                "the connection to a master was lost, and the lock with it: run it again",
            )),
        }
    }
}
