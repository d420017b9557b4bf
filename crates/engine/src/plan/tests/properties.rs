//! Invariants over random histories of edits, hand edits and runs. The seed is fixed.

use std::collections::BTreeMap;

use lodestate_model::Key;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::world::{Want, World, database, key, map, pvc};
use crate::{
    options::{Permit, Permits},
    plan::{approval::covers, diff},
};

const INSTANCES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Event {
    Apply(Vec<Want>, Permits),
    Destroy(Permits),
    Meddle(Meddling),
}

/// What someone does to the objects of the instance with this index.
#[derive(Clone, Debug)]
enum Meddling {
    Edit(usize, &'static str),
    Delete(usize),
    TakeName(usize),
    MakeVolume(usize),
    ForbidListing(bool),
}

fn project() -> impl Strategy<Value = Vec<Want>> {
    let instance = (0..3_u8, any::<[bool; 4]>(), prop::bool::weighted(0.15));
    vec(option::weighted(0.7, instance), INSTANCES.len()).prop_map(|instances| {
        let build = |(name, (edition, [has_map, has_pvc, has_database, has_key], protect)): (
            &str,
            (u8, [bool; 4], bool),
        )| {
            let data = json!({"x": edition.to_string(), "y": "same"});
            let objects = [
                (has_map, map(name, data)),
                (has_pvc, pvc(name)),
                (has_database, database(name)),
            ];
            Want {
                name: name.to_owned(),
                objects: objects
                    .into_iter()
                    .filter_map(|(has, object)| has.then_some(object))
                    .collect(),
                keys: has_key.then(|| name.to_owned()).into_iter().collect(),
                protect,
                ..Want::default()
            }
        };
        INSTANCES
            .into_iter()
            .zip(instances)
            .filter_map(|(name, it)| Some(build((name, it?))))
            .collect()
    })
}

fn permits() -> impl Strategy<Value = Permits> {
    let permit = || prop_oneof![3 => Just(Permit::Nobody), 1 => Just(Permit::Everybody), 1 => Just(Permit::Only(vec!["a".into()]))];
    (permit(), permit()).prop_map(|(adopt, delete_data)| Permits {
        rotated: Vec::new(),
        force: Permit::Nobody,
        adopt,
        delete_data,
        reset: Permit::Nobody,
        replace: Permit::Nobody,
    })
}

fn meddling() -> impl Strategy<Value = Meddling> {
    let index = || 0..INSTANCES.len();
    prop_oneof![
        (index(), prop_oneof![Just("x"), Just("y")])
            .prop_map(|(index, field)| Meddling::Edit(index, field)),
        index().prop_map(Meddling::Delete),
        index().prop_map(Meddling::TakeName),
        index().prop_map(Meddling::MakeVolume),
        any::<bool>().prop_map(Meddling::ForbidListing),
    ]
}

fn history() -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        4 => (project(), permits()).prop_map(|(wants, permits)| Event::Apply(wants, permits)),
        1 => permits().prop_map(Event::Destroy),
        3 => meddling().prop_map(Event::Meddle),
    ];
    vec(event, 1..10)
}

fn happen(world: &mut World, event: &Event) {
    let cluster = &mut world.cluster;
    let named = |index: &usize| map(INSTANCES[*index], json!({"x": "theirs"}));
    match event {
        Event::Apply(wants, permits) => {
            world.permits = permits.clone();
            world.apply(wants);
        }
        Event::Destroy(permits) => {
            world.permits = permits.clone();
            world.destroy(&[]);
        }
        Event::Meddle(Meddling::Edit(index, field)) => {
            cluster.edit(&named(index), json!({"data": {*field: "by hand"}}))
        }
        Event::Meddle(Meddling::Delete(index)) => cluster.delete(&key(&named(index))),
        Event::Meddle(Meddling::TakeName(index)) => drop(cluster.create(named(index))),
        Event::Meddle(Meddling::MakeVolume(index)) => {
            let owner = database(INSTANCES[*index]);
            let volume = pvc(&format!("{}-operated", INSTANCES[*index]));
            if cluster.objects.contains_key(&key(&owner))
                && !cluster.objects.contains_key(&key(&volume))
            {
                cluster.create_for(&owner, volume);
            }
        }
        Event::Meddle(Meddling::ForbidListing(forbid)) => {
            cluster.unlisted = forbid
                .then_some("PersistentVolumeClaim")
                .into_iter()
                .collect();
        }
    }
}

fn after(history: &[Event]) -> World {
    let mut world = World::new();
    history.iter().for_each(|event| happen(&mut world, event));
    world
}

/// Every volume's uid and every key, by a name that starts with that of its instance.
fn data(world: &World) -> BTreeMap<String, Value> {
    let volumes = world
        .cluster
        .objects
        .iter()
        .filter(|(key, _)| key.kind == "PersistentVolumeClaim");
    let volumes = volumes.map(|(key, live)| (key.name.clone(), live["metadata"]["uid"].clone()));
    volumes
        .chain(
            INSTANCES
                .iter()
                .filter_map(|name| Some((format!("{name}-key"), world.stored(name)?))),
        )
        .collect()
}

/// What differs between two clusters: each object that comes or goes, and each field with
/// both its values.
fn effects(before: &BTreeMap<Key, Value>, after: &BTreeMap<Key, Value>) -> Vec<String> {
    let mut effects = Vec::new();
    for (key, old) in before {
        match after
            .get(key)
            .filter(|new| new["metadata"]["uid"] == old["metadata"]["uid"])
        {
            Some(new) => effects.extend(
                diff::between(old, new)
                    .iter()
                    .map(|change| format!("{key} {change:?}")),
            ),
            None => effects.push(format!("{key} goes")),
        }
    }
    let new = after.iter().filter(|(key, _)| !before.contains_key(key));
    effects.extend(new.map(|(key, new)| format!("{key} comes as {}", diff::essence(new))));
    effects
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 400, failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plan_covers_itself_and_leaves_nothing_for_the_next(history in history(), wants in project()) {
        let mut world = after(&history);
        let approved = world.plan(&wants);
        prop_assert_eq!(covers(&approved, &world.apply(&wants)), Ok(()));
        if approved.refusals.is_empty() {
            prop_assert!(!world.plan(&wants).has_changes());
        }
    }

    #[test]
    fn no_data_goes_without_a_permit_for_its_instance(history in history()) {
        let mut world = World::new();
        for event in &history {
            let before = data(&world);
            happen(&mut world, event);
            let now = data(&world);
            for (name, _) in before.iter().filter(|(name, value)| now.get(*name) != Some(value)) {
                prop_assert!(world.permits.delete_data.allows(&name[..1]), "{name} is lost by {event:?}");
            }
        }
    }

    #[test]
    fn nothing_of_a_protected_instance_goes_with_it(history in history(), wants in project()) {
        let mut world = after(&history);
        prop_assume!(world.apply(&wants).refusals.is_empty());
        let before = data(&world);
        world.permits.delete_data = Permit::Everybody;
        world.destroy(&[]);
        for want in wants.iter().filter(|want| want.protect) {
            prop_assert!(want.objects.iter().all(|object| world.cluster.objects.contains_key(&key(object))));
            for name in &want.keys {
                let key = format!("{name}-key");
                prop_assert_eq!(world.stored(name), before.get(&key).cloned());
            }
        }
    }

    /// The oracle is the cluster itself: what applying each plan does to it.
    #[test]
    fn a_covered_plan_has_no_effect_that_the_approved_one_lacks(
        history in history(),
        wants in project(),
        meanwhile in vec(meddling().prop_map(Event::Meddle), 1..3),
    ) {
        let mut world = after(&history);
        let mut as_approved = world.clone();
        let approved = as_approved.apply(&wants);
        prop_assume!(approved.refusals.is_empty());
        let shown = effects(&world.cluster.objects, &as_approved.cluster.objects);

        meanwhile.iter().for_each(|event| happen(&mut world, event));
        let before = world.cluster.objects.clone();
        if covers(&approved, &world.apply(&wants)).is_ok() {
            for effect in effects(&before, &world.cluster.objects) {
                // What could not be listed was approved as unknown data.
                let is_blind = world.cluster.unlisted.contains("PersistentVolumeClaim") && effect.contains("-operated");
                prop_assert!(shown.contains(&effect) || is_blind, "{effect} is not among {shown:?}");
            }
        }
    }
}
