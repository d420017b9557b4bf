//! The example's binary, on a real control plane.

use lodestate_testkit::{Project, control_plane};

#[test]
fn own_units_and_an_own_provider_are_planned_applied_and_pruned() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = Project::new(
        env!("CARGO_BIN_EXE_acme"),
        Some(cluster),
        include_str!("../lodestate.yaml"),
    );
    project
        .run(&["components", "acme.team.v1"])
        .ok()
        .says("How many pods it may run");

    project.apply().says("create Card search");
    assert_eq!(
        cluster
            .get("v1", "ResourceQuota", "payments", "team")
            .unwrap()["spec"]["hard"]["pods"],
        "50"
    );
    assert!(
        project
            .read("cards/search.json")
            .contains("search@acme.example")
    );
    project.assert_no_changes();

    project.edit("[payments, search]", "[payments]");
    project.apply();
    assert!(!project.dir().join("cards/search.json").exists());
}
