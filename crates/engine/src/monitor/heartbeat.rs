//! Notices a cluster that has stopped answering. To a watch, that looks like one where nothing happens.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use lodestate_model::Target;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::targets::Targets;

const EVERY: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) const SILENT: &str = "its cluster has stopped answering";

/// Keeps the ids of those `clusters` in `silent` that give no answer in time. Never ends.
pub(super) async fn watch(
    targets: Arc<Targets>,
    clusters: Vec<Target>,
    silent: watch::Sender<BTreeSet<String>>,
) {
    join_all(clusters.iter().map(|it| follow(&targets, it, &silent))).await;
}

async fn follow(targets: &Targets, target: &Target, silent: &watch::Sender<BTreeSet<String>>) {
    loop {
        sleep(EVERY).await;
        let Ok(cluster) = targets.clusters.get(target) else {
            continue;
        };
        let answer = timeout(PROBE_TIMEOUT, cluster.api.get_path("/version")).await;
        silent.send_if_modified(|ids| match answer {
            // The watches tell of a connection that fails.
            Ok(_) => ids.remove(&target.id),
            Err(_) => ids.insert(target.id.clone()),
        });
    }
}
