//! What the planner decides about wanted objects and about the inventory.

use serde_json::{Value, json};

use super::world::{Want, World, key, lines, map, object, refusals, want};
use crate::{code::Code, options::Permit};

fn web(data: Value) -> [Want; 1] {
    [want("web", &[map("web", data)])]
}

#[test]
fn a_new_object_is_created_and_then_nothing_is_planned() {
    let mut world = World::new();
    assert_eq!(
        lines(&world.apply(&web(json!({"a": "1"})))),
        ["Create ConfigMap shop/web"]
    );
    assert!(!world.plan(&web(json!({"a": "1"}))).has_changes());
}

#[test]
fn an_update_names_its_fields() {
    let plan = World::with(&web(json!({"a": "1", "b": "1"}))).plan(&web(json!({"a": "2"})));
    let fields = plan.objects[0]
        .fields
        .iter()
        .map(|it| json!([it.path, it.before, it.after]));
    assert_eq!(
        Value::from_iter(fields),
        json!([["data.a", "1", "2"], ["data.b", "1", null]])
    );
}

#[test]
fn a_hand_edit_and_a_deletion_are_repaired_and_named() {
    let wants = web(json!({"a": "1"}));
    let mut world = World::with(&wants);
    world
        .cluster
        .edit(&wants[0].objects[0], json!({"data": {"a": "by hand"}}));
    assert_eq!(
        world.plan(&wants).objects[0].notes,
        ["changed outside Lodestate"]
    );
    world.cluster.delete(&key(&wants[0].objects[0]));
    assert_eq!(
        world.plan(&wants).objects[0].notes,
        ["deleted outside Lodestate"]
    );
}

#[test]
fn someone_elses_object_is_adopted_only_for_an_instance_that_may() {
    let mut world = World::new();
    world.cluster.create(map("web", json!({"a": "theirs"})));
    for (permit, expected) in [
        (Permit::Nobody, &[Code::NotOwned][..]),
        (Permit::Only(vec!["other".into()]), &[Code::NotOwned]),
        (Permit::Only(vec!["web".into()]), &[]),
    ] {
        world.permits.adopt = permit;
        let plan = world.plan(&web(json!({"a": "ours"})));
        assert_eq!(lines(&plan), ["Adopt ConfigMap shop/web"]);
        assert_eq!(refusals(&plan), expected);
    }
}

#[test]
fn an_immutable_field_takes_a_replacement_that_protect_forbids() {
    let fixed = |text: &str, protect| {
        let map = object(
            "v1",
            "ConfigMap",
            "web",
            json!({"immutable": true, "data": {"a": text}}),
        );
        [Want {
            protect,
            ..want("web", &[map])
        }]
    };
    let mut world = World::with(&fixed("old", false));
    assert_eq!(
        refusals(&world.plan(&fixed("new", false))),
        [Code::NeedsReplace]
    );
    world.permits.replace = Permit::Everybody;
    assert_eq!(
        refusals(&world.plan(&fixed("new", true))),
        [Code::HoldsData]
    );
    let plan = world.plan(&fixed("new", false));
    assert_eq!(
        (lines(&plan), refusals(&plan)),
        (vec!["Replace ConfigMap shop/web".to_owned()], vec![])
    );
}

#[test]
fn a_failed_job_is_replaced_with_no_permit() {
    let job = object("batch/v1", "Job", "once", json!({}));
    let wants = [Want {
        protect: true,
        ..want("once", std::slice::from_ref(&job))
    }];
    let mut world = World::with(&wants);
    world.cluster.edit(
        &job,
        json!({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}),
    );
    let plan = world.plan(&wants);
    assert_eq!(
        (lines(&plan), refusals(&plan)),
        (vec!["Replace Job shop/once".to_owned()], vec![])
    );
}

#[test]
fn an_object_that_moves_to_another_instance_is_only_recorded() {
    let plan = World::with(&web(json!({}))).plan(&[want("site", &[map("web", json!({}))])]);
    assert_eq!(lines(&plan), ["Record moved from `web`"]);
}

#[test]
fn whatever_state_has_to_learn_is_a_change() {
    let named = |host: &str| {
        [Want {
            outputs: json!({"host": host}),
            ..want("name", &[])
        }]
    };
    let mut world = World::with(&named("old"));
    assert!(!world.plan(&named("old")).has_changes());
    assert_eq!(
        world.plan(&named("new")).records[0].note,
        "its outputs change"
    );
    assert_eq!(world.plan(&[]).records[0].note, "it leaves state");

    world.apply(&web(json!({})));
    world.cluster.delete(&key(&map("web", json!({}))));
    assert!(world.destroy(&[]).is_only_bookkeeping() && world.state.is_empty());
}

#[test]
fn another_way_to_the_same_cluster_is_no_change() {
    let reached = |id: &str, server: &str| {
        let cluster = json!({"id": id, "apiEndpoints": [server], "kubeconfig": null});
        [Want {
            outputs: json!({"service": {"cluster": cluster}}),
            ..want("web", &[])
        }]
    };
    let world = World::with(&reached("prod", "vpn"));
    assert!(!world.plan(&reached("prod", "public")).has_changes());
    assert!(world.plan(&reached("staging", "vpn")).has_changes());
}

#[test]
fn a_checkout_that_knows_neither_the_state_nor_any_of_its_objects_is_refused() {
    let mut world = World::with(&web(json!({})));
    let stranger = [want("other", &[map("other", json!({}))])];
    assert_eq!(refusals(&world.plan(&stranger)), []);
    world.unpinned = true;
    assert_eq!(refusals(&world.plan(&stranger)), [Code::PinMismatch]);
    assert_eq!(
        refusals(&world.plan(&[stranger[0].clone(), web(json!({}))[0].clone()])),
        []
    );
    assert_eq!(
        refusals(&world.plan_destroy(&stranger)),
        [Code::PinMismatch]
    );
    assert_eq!(refusals(&world.plan_destroy(&web(json!({})))), []);
}
