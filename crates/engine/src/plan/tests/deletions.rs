//! The delete check, for each purpose.

use std::sync::Arc;

use lodestate_model::{Hook, HookDeletion, HookPhase, Mode, Object};
use serde_json::{Value, json};

use super::world::{Want, World, database, key, lines, map, namespace, object, pvc, want};
use crate::{
    evaluate::Wanted,
    options::Permit,
    plan::{
        delete_check::{Candidate, DeleteCheck, Purpose, Verdict},
        hooks::PendingHooks,
    },
    state::{Holders, HookState},
};

const PURPOSES: [Purpose; 3] = [Purpose::Prune, Purpose::Replace, Purpose::Hook];

fn may_delete(world: &World, purpose: Purpose, object: &Value, protect: bool) -> bool {
    let context = world.context(&[], false);
    let key = key(object);
    let holders = Holders {
        instances: vec!["db".into()],
        protect,
        ..Holders::default()
    };
    let live = &world.cluster.objects[&key];
    let candidate = Candidate {
        purpose,
        target: &context.desired.targets[&key.target],
        key: &key,
        live,
        holders: &holders,
    };
    let verdict = futures::executor::block_on(DeleteCheck::new(&context).object(&candidate));
    matches!(verdict.unwrap(), Verdict::Delete(_))
}

/// A world with each way of holding data, and those objects.
fn with_data() -> (World, [Value; 3]) {
    let templates = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
    let holders = [
        pvc("plain"),
        database("operated"),
        object("apps/v1", "StatefulSet", "set", templates),
    ];
    let mut world = World::with(&[want("db", &holders)]);
    world.cluster.create_for(&holders[1], pvc("of-operator"));
    world.cluster.create_for(&holders[2], pvc("data-set-0"));
    (world, holders)
}

#[test]
fn every_purpose_spares_data_without_a_permit_and_under_protect() {
    let (mut world, holders) = with_data();
    for (permit, protect, expected) in [
        (Permit::Nobody, false, false),
        (Permit::Only(vec!["web".into()]), false, false),
        (Permit::Only(vec!["db".into()]), false, true),
        (Permit::Everybody, false, true),
        (Permit::Everybody, true, false),
    ] {
        world.permits.delete_data = permit.clone();
        for (purpose, holder) in PURPOSES
            .into_iter()
            .flat_map(|it| holders.iter().map(move |holder| (it, holder)))
        {
            let verdict = may_delete(&world, purpose, holder, protect);
            assert_eq!(
                verdict,
                expected,
                "{purpose:?} {} {permit:?} protect={protect}",
                key(holder)
            );
        }
    }
}

#[test]
fn every_purpose_keeps_what_it_cannot_look_into() {
    let (mut world, holders) = with_data();
    world
        .cluster
        .objects
        .retain(|key, _| key.name != "of-operator" && key.name != "data-set-0");
    for purpose in PURPOSES {
        world.cluster.unlisted.clear();
        assert!(
            holders[1..]
                .iter()
                .all(|holder| may_delete(&world, purpose, holder, false))
        );
        world.cluster.unlisted.insert("PersistentVolumeClaim");
        assert!(
            holders[1..]
                .iter()
                .all(|holder| !may_delete(&world, purpose, holder, false))
        );
    }
}

#[test]
fn the_keep_policy_holds_against_every_permit_even_on_what_an_object_owns() {
    let (mut world, holders) = with_data();
    world.permits.delete_data = Permit::Everybody;
    let policy = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    world.cluster.edit(&holders[0], policy.clone());
    world.cluster.edit(&pvc("of-operator"), policy);
    for purpose in PURPOSES {
        assert!(
            holders[..2]
                .iter()
                .all(|holder| !may_delete(&world, purpose, holder, false))
        );
    }
}

#[test]
fn a_namespace_goes_only_if_nothing_else_is_in_it() {
    let mut world = World::default();
    world.apply(&[want("app", &[namespace(), map("web", json!({}))])]);
    let fate = |world: &World| lines(&world.plan(&[])).pop().unwrap();
    world.cluster.create(map("kube-root-ca.crt", json!({})));
    assert_eq!(fate(&world), "Delete Namespace shop");

    world.cluster.create(map("theirs", json!({})));
    assert_eq!(fate(&world), "Keep Namespace shop");
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(fate(&world), "Delete Namespace shop");

    world.cluster.unlisted.insert("Database");
    assert_eq!(fate(&world), "Keep Namespace shop");
    world.cluster.unlisted.clear();
    let of_another_project =
        json!({"metadata": {"annotations": {"lodestate.dev/owner": "lodestate/other"}}});
    world
        .cluster
        .edit(&map("theirs", json!({})), of_another_project);
    assert_eq!(fate(&world), "Keep Namespace shop");
}

#[test]
fn protection_outlasts_its_instance_until_an_apply_lifts_it() {
    let app = |protect, objects: &[Value]| {
        [Want {
            protect,
            ..want("app", objects)
        }]
    };
    let web = [map("web", json!({}))];
    let mut world = World::with(&app(true, &web));
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(lines(&world.plan(&[])), ["Keep ConfigMap shop/web"]);
    assert_eq!(
        lines(&world.plan_destroy(&app(false, &web))),
        ["Keep ConfigMap shop/web"]
    );
    assert_eq!(
        lines(&world.plan(&app(false, &[]))),
        ["Delete ConfigMap shop/web"]
    );
}

#[test]
fn a_hook_that_would_delete_data_says_so() {
    let (mut world, holders) = with_data();
    let run = |world: &World| {
        let context = world.context(&[], false);
        let mut object = Object::new(
            &context.desired.targets[&key(&holders[1]).target],
            Mode::Own,
            holders[1].clone(),
        );
        let deletions = vec![HookDeletion::BeforeHookCreation];
        object.hook = Some(Hook {
            phases: vec![HookPhase::PostUpgrade],
            weight: 0,
            deletions,
        });
        let pending = PendingHooks {
            release: "db".into(),
            state: HookState::default(),
            hooks: vec![Arc::new(Wanted::new("db", object))],
            before: None,
            after: HookPhase::PostUpgrade,
            version: String::new(),
        };
        let run = futures::executor::block_on(pending.runs(&context))
            .unwrap()
            .remove(0);
        (run.disposable, run.at_stake)
    };
    assert_eq!(run(&world), (false, vec![]));
    world.permits.delete_data = Permit::Everybody;
    assert_eq!(run(&world), (true, vec![key(&pvc("of-operator"))]));
}
