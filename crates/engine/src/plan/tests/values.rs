//! Stored values: every step in the life of one is an operation.

use serde_json::json;

use super::world::{Want, World, lines, map, pvc, refusals, want, with_key};
use crate::{code::Code, options::Permit, state::State};

#[test]
fn a_key_that_nothing_wants_is_retired_and_comes_back() {
    let mut world = World::new();
    assert_eq!(lines(&world.apply(&[with_key("ca")])), ["Store value ca"]);
    let key = world.stored("ca");
    assert_eq!(lines(&world.apply(&[])), ["Retire value ca"]);
    assert!(!world.plan(&[]).has_changes() && !world.plan_destroy(&[]).has_changes());
    assert_eq!(lines(&world.apply(&[with_key("ca")])), ["Store value ca"]);
    assert_eq!(world.stored("ca"), key);
}

#[test]
fn a_key_is_dropped_only_with_a_permit_for_its_instance() {
    let mut world = World::with(&[with_key("ca"), with_key("other")]);
    world.permits.delete_data = Permit::Only(vec!["other".into()]);
    assert_eq!(
        lines(&world.destroy(&[])),
        ["Retire value ca", "Drop value other"]
    );
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(lines(&world.destroy(&[])), ["Drop value ca"]);
    assert!(world.state.is_empty());
}

#[test]
fn a_protected_key_is_never_dropped() {
    let mut world = World::with(&[Want {
        protect: true,
        ..with_key("ca")
    }]);
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(lines(&world.apply(&[])), ["Retire value ca"]);
    assert!(!world.plan_destroy(&[]).has_changes());
}

#[test]
fn a_key_stays_as_long_as_an_object_of_its_instance_is_kept() {
    let mut volume = pvc("data");
    volume["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    let mut world = World::with(&[Want {
        objects: vec![volume],
        ..with_key("db")
    }]);
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(
        lines(&world.destroy(&[])),
        ["Keep PersistentVolumeClaim shop/data", "Retire value db"]
    );
}

#[test]
fn lost_state_is_refused_only_where_a_key_would_be_made_anew() {
    let plain = [want("web", &[map("web", json!({}))])];
    let keyed = [plain[0].clone(), with_key("ca")];
    let mut world = World::with(&keyed);
    world.state = State::default();
    assert_eq!(refusals(&world.plan(&keyed)), [Code::StateLost]);
    assert_eq!(
        lines(&world.plan(&plain)),
        ["Record it is ours, and is taken back into state"]
    );
    assert_eq!(refusals(&world.plan(&plain)), []);
    world.permits.replace = Permit::Everybody;
    assert_eq!(refusals(&world.plan(&keyed)), []);
}
