//! The daily work, done in the designer.

use lodestate_testkit::node;

use super::{REPOSITORY, repository, with_data};
use crate::designer::browser::browse;

#[test]
fn the_page_restores_stops_rolls_back_and_says_what_a_destroy_has_kept() {
    let Some(cluster) = node() else { return };
    let instances = "  web:
    type: k8s.apps.workload.v1
    inputs: {resticRepo: backups}
    args: {storage: {/data: CLAIM}, spec: QUICK, container: {image: BUSYBOX, command: [sleep, '999']}}
  after: {type: k8s.config-map.v1, dependsOn: [web], args: {data: {word: first}}}
";
    let project = with_data(cluster, &[instances, REPOSITORY].concat());
    cluster.volume(&project.namespace);
    repository(cluster, &project);
    project.apply();
    let Some(()) = browse(&project, "runs.js") else {
        return;
    };
    let claims = cluster.list("v1", "PersistentVolumeClaim", &project.namespace);
    assert!(claims.is_empty(), "{claims:?}");
}
