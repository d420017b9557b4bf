//! `covers`: an approved plan against one that is made after something has happened.

use serde_json::{Value, json};

use super::world::{Want, World, database, key, map, pvc, want, with_key};
use crate::{options::Permit, plan::approval::covers};

fn web(a: &str) -> Value {
    map("web", json!({"a": a, "b": "same"}))
}

/// Why the plan for `wants` no longer holds once `meddle` has happened; empty if it holds.
fn excess(
    mut world: World,
    wants: &[Want],
    meddle: impl FnOnce(&mut World, &mut Vec<Want>),
) -> String {
    let approved = world.plan(wants);
    let mut wants = wants.to_vec();
    meddle(&mut world, &mut wants);
    let excess = covers(&approved, &world.plan(&wants))
        .err()
        .map(|error| error.to_string());
    excess
        .unwrap_or_default()
        .replace(", which the approved plan did not show", "")
}

/// For a plan that changes `a` from 1 to 2.
fn update(meddle: impl FnOnce(&mut World, &mut Vec<Want>)) -> String {
    excess(
        World::with(&[want("web", &[web("1")])]),
        &[want("web", &[web("2")])],
        meddle,
    )
}

#[test]
fn what_leaves_the_write_as_shown_or_makes_it_needless_is_covered() {
    for patch in [
        json!({"status": {"observed": 1}}),
        json!({"metadata": {"labels": {"theirs": "x"}}}),
        json!({"data": {"a": "2"}}),
    ] {
        assert_eq!(update(|world, _| world.cluster.edit(&web(""), patch)), "");
    }
}

#[test]
fn a_hand_edit_that_the_write_would_undo_is_not() {
    for field in ["a", "b"] {
        let excess = update(|world, _| {
            world
                .cluster
                .edit(&web(""), json!({"data": {field: "by hand"}}))
        });
        assert_eq!(
            excess,
            format!("ConfigMap shop/web: there is now another change to data.{field}")
        );
    }
}

#[test]
fn a_deletion_a_swap_and_a_new_manifest_are_not() {
    assert_eq!(
        update(|world, _| world.cluster.delete(&key(&web("")))),
        "ConfigMap shop/web: it now has to be created"
    );
    assert_eq!(
        update(|world, _| world
            .cluster
            .edit(&web(""), json!({"metadata": {"uid": "another"}}))),
        "ConfigMap shop/web: another object has taken its place"
    );
    assert_eq!(
        update(|_, wants| wants[0].objects = vec![web("3")]),
        "ConfigMap shop/web: there is now another change to data.a"
    );
    assert_eq!(
        excess(World::new(), &[want("web", &[web("1")])], |_, wants| {
            wants[0].objects = vec![web("2")]
        }),
        "ConfigMap shop/web: its manifest has changed"
    );
}

#[test]
fn a_plan_with_no_changes_covers_nothing_not_even_bookkeeping() {
    let wants = [want("web", &[web("1")])];
    let after =
        |meddle: fn(&mut World, &mut Vec<Want>)| excess(World::with(&wants), &wants, meddle);
    assert_eq!(after(|_, _| {}), "");
    assert_eq!(
        after(|world, _| world.cluster.delete(&key(&web("")))),
        "ConfigMap shop/web: it now has to be created"
    );
    assert_eq!(
        after(|_, wants| wants[0].outputs = json!(1)),
        "`web`: its outputs change"
    );
    assert_eq!(
        after(|_, wants| wants.insert(0, with_key("ca"))),
        "value ca: it now has to be stored"
    );
}

#[test]
fn what_another_run_has_added_is_not_pruned_or_retired() {
    let with =
        |other: Want| update(|world, _| drop(world.apply(&[want("web", &[web("1")]), other])));
    assert_eq!(
        with(want("new", &[map("new", json!({}))])),
        "ConfigMap shop/new: it is no longer wanted"
    );
    assert_eq!(with(with_key("ca")), "value ca: it now has to be retired");
}

#[test]
fn a_permit_to_delete_data_covers_only_the_data_that_was_shown() {
    let mut world = World::with(&[want("db", &[database("db")])]);
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(
        excess(world, &[], |world, _| world
            .cluster
            .create_for(&database("db"), pvc("new"))),
        "Database shop/db: deleting it now loses PersistentVolumeClaim shop/new"
    );
}

#[test]
fn unknown_values_match_by_path_and_unknown_names_may_only_be_created() {
    let mut world = World::with(&[want("web", &[web("1"), map("old", json!({}))])]);
    world.cluster.create(map("theirs", json!({})));
    world.permits.adopt = Permit::Everybody;
    let planned = [Want {
        provisional: true,
        ..want("web", &[web("unknown"), map("old", json!({}))])
    }];
    let really = |objects: Vec<Value>| {
        excess(world.clone(), &planned, |_, wants| {
            wants[0].objects = objects
        })
    };
    let old = map("old", json!({}));
    assert_eq!(
        really(vec![web("real"), old.clone(), map("new", json!({}))]),
        ""
    );
    assert_eq!(
        really(vec![
            map("web", json!({"a": "real", "b": "other"})),
            old.clone()
        ]),
        "ConfigMap shop/web: there is now another change to data.b"
    );
    assert_eq!(
        really(vec![web("real"), old, map("theirs", json!({}))]),
        "ConfigMap shop/theirs: it now has to be adopted"
    );
    assert_eq!(
        really(vec![web("real")]),
        "ConfigMap shop/old: it is no longer wanted"
    );
}

#[test]
fn an_unknown_value_excuses_nothing_once_an_input_has_changed() {
    let plan = |a| {
        World::new().plan(&[Want {
            provisional: true,
            ..want("web", &[web(a)])
        }])
    };
    let mut fresh = plan("edited");
    assert_eq!(covers(&plan("unknown"), &fresh), Ok(()));
    fresh.inputs = "other".into();
    assert!(covers(&plan("unknown"), &fresh).is_err());
}
