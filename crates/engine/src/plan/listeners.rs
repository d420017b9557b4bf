//! A shared Gateway's listeners as they follow from its [marks](lodestate_model::listeners).
//!
//! One field manager holds the marks and listeners of all projects, and every write is
//! worked out from the version that it requires. So one write can carry any number of
//! changes, and whoever leaves hands a listener to those who stay.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use lodestate_model::{
    json::{items, text},
    listeners::{self, Certificate, MOST_LISTENERS, Mark},
    names,
};
use serde_json::{Value, json};

use super::{diff, operations::Plan};
use crate::{
    owner::Owner,
    report::{Action, FieldChange},
    state::EntryId,
};

pub(crate) const MANAGER: &str = "lodestate-listeners";

/// The marks on one Gateway, as one project changes them.
#[derive(Clone)]
pub(crate) struct Listeners<'a> {
    owner: &'a Owner,
    live: &'a Value,
    /// By annotation.
    marks: BTreeMap<String, Mark>,
    /// By listener, the annotation of the mark whose certificate is in use.
    certifiers: BTreeMap<String, String>,
}

impl<'a> Listeners<'a> {
    pub(crate) fn of(owner: &'a Owner, live: &'a Value) -> Self {
        let marks = listeners::marks(live);
        let mut certifiers = BTreeMap::new();
        for (annotation, mark) in &marks {
            if mark.secret.is_some() && mark.secret == certificate(live, &mark.name) {
                let is_ours = mark.project == owner.project();
                let own = listeners::annotation(owner.name(), &mark.name);
                certifiers.insert(
                    mark.name.clone(),
                    if is_ours { own } else { annotation.clone() },
                );
            }
        }
        Self {
            owner,
            live,
            marks,
            certifiers,
        }
    }

    /// The same once the project's marks of state format 1 have gone, as they do with its
    /// next prune.
    pub(super) fn planned(owner: &'a Owner, live: &'a Value) -> Self {
        let mut all = Self::of(owner, live);
        all.marks
            .retain(|_, mark| !mark.routes.is_empty() || mark.project != owner.project());
        all
    }

    /// Makes the marks in `patch` all that the instance of `entry_id` has. Null takes all away.
    pub(crate) fn set(&mut self, entry_id: &EntryId, patch: &Value) {
        self.shrink(entry_id, &Value::Null);
        for mut mark in listeners::marks(patch).into_values() {
            let annotation = listeners::annotation(self.owner.name(), &mark.name);
            let own = std::mem::take(&mut mark.routes).into_values();
            mark.routes = self.marks.remove(&annotation).unwrap_or_default().routes;
            mark.routes
                .extend(own.map(|routes| (tag(entry_id), routes)));
            self.marks.insert(annotation, mark);
        }
    }

    /// Takes the instance of `entry_id` off the listeners that `patch` has no mark for.
    fn shrink(&mut self, entry_id: &EntryId, patch: &Value) {
        let wanted = listeners::marks(patch);
        let tag = tag(entry_id);
        self.marks.retain(|_, mark| {
            let stays = wanted.values().any(|it| it.name == mark.name);
            stays || mark.routes.remove(&tag).is_none() || !mark.routes.is_empty()
        });
    }

    /// Takes off all that `plan` takes off the Gateway of `beside`, and adds nothing.
    pub(crate) fn shrink_as_in(&mut self, plan: &Plan, beside: &EntryId) {
        for (entry_id, patch) in changes(plan).filter(|(it, _)| it.key == beside.key) {
            self.shrink(entry_id, patch);
        }
    }

    /// Whether the listeners are too many, or two of them are for the same traffic.
    pub(crate) fn is_crowded(&self) -> bool {
        let marks = || self.marks.values().filter(|mark| !mark.reserved);
        let clash = |one: &Mark| marks().any(|other| one.name != other.name && one.overlaps(other));
        items(&self.after()["spec"]["listeners"]).len() > MOST_LISTENERS || marks().any(clash)
    }

    /// What another project has of that which `patch` newly asks for, and that project's id.
    pub(crate) fn rival(&self, patch: &Value) -> Option<(String, &str)> {
        let is_ours = |annotation: &String, mark: &Mark| match mark.routes.is_empty() {
            true => mark.project == self.owner.project(),
            false => *annotation == listeners::annotation(self.owner.name(), &mark.name),
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = self
            .marks
            .iter()
            .partition(|(key, mark)| is_ours(key, mark));
        let had: BTreeSet<_> = ours.iter().flat_map(|(_, mark)| mark.places()).collect();
        listeners::marks(patch).values().find_map(|wanted| {
            theirs.iter().find_map(|(_, other)| {
                let is_taken =
                    |place: &&String| !had.contains(place) && other.places().any(|it| it == *place);
                let is_rival = wanted.overlaps(other) && !wanted.is_shared_with(other);
                let port = is_rival.then(|| format!("port {}", wanted.port));
                let taken = port.or_else(|| wanted.places().find(is_taken).cloned())?;
                Some((taken, other.project.as_str()))
            })
        })
    }

    /// Whether the project has any mark that this field manager holds.
    pub(crate) fn has_own(&self) -> bool {
        self.marks
            .values()
            .any(|it| it.project == self.owner.project() && !it.routes.is_empty())
    }

    /// The certificates that take the place of one in use, each with the name of its
    /// listener and whether it is the project's own.
    pub(crate) fn new_certificates(&self) -> Vec<(String, Certificate, bool)> {
        let new = |(name, marks): (&str, Vec<(&String, &Mark)>)| {
            let mark = self.certifier(name, &marks)?;
            let new = mark.secret.clone()?;
            let is_own = mark.project == self.owner.project();
            (certificate(self.live, name)? != new).then(|| (name.to_owned(), new, is_own))
        };
        self.by_listener().into_iter().filter_map(new).collect()
    }

    /// Has `listener` use the next project's certificate in place of `missing`. False if
    /// there is no other.
    pub(crate) fn pass_over(&mut self, listener: &str, missing: &Certificate) -> bool {
        let marks = self.marks.iter().filter(|(_, mark)| mark.name == listener);
        let mut later = marks
            .skip_while(|(_, mark)| mark.secret.as_ref() != Some(missing))
            .skip(1);
        let Some((next, _)) = later.next() else {
            return false;
        };
        self.certifiers.insert(listener.to_owned(), next.clone());
        true
    }

    /// The marks by the name of each listener that this field manager holds.
    fn by_listener(&self) -> IndexMap<&str, Vec<(&String, &Mark)>> {
        let mut all = IndexMap::<_, Vec<_>>::new();
        for (annotation, mark) in self.marks.iter().filter(|(_, mark)| !mark.reserved) {
            all.entry(mark.name.as_str())
                .or_default()
                .push((annotation, mark));
        }
        all.retain(|_, marks| marks.iter().any(|(_, mark)| !mark.routes.is_empty()));
        all.sort_keys();
        all
    }

    fn certifier<'m>(&self, listener: &str, marks: &[(&String, &'m Mark)]) -> Option<&'m Mark> {
        let present = marks
            .iter()
            .find(|(it, _)| self.certifiers.get(listener) == Some(it));
        present.or(marks.first()).map(|(_, mark)| *mark)
    }

    fn listeners(&self) -> Vec<Value> {
        let listener = |(name, marks): (&str, Vec<(&String, &Mark)>)| {
            // A mark of state format 1 does not say where its routes are.
            let are_known = marks.iter().all(|(_, mark)| !mark.routes.is_empty());
            let namespaces = marks.iter().flat_map(|(_, mark)| mark.namespaces());
            let mark = self.certifier(name, &marks)?;
            Some(mark.listener(
                are_known.then(|| namespaces.collect()),
                mark.secret.as_ref(),
            ))
        };
        self.by_listener()
            .into_iter()
            .filter_map(listener)
            .collect()
    }

    fn annotations(&self) -> impl Iterator<Item = (&String, String)> {
        let held = self
            .marks
            .iter()
            .filter(|(_, mark)| !mark.routes.is_empty());
        held.map(|(annotation, mark)| (annotation, json!(mark).to_string()))
    }

    /// What [`MANAGER`] applies.
    pub(crate) fn manifest(&self) -> Value {
        let live = self.live;
        let mut manifest =
            json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": {}});
        for field in ["name", "uid", "resourceVersion"] {
            manifest["metadata"][field] = live["metadata"][field].clone();
        }
        for (annotation, mark) in self.annotations() {
            manifest["metadata"]["annotations"][annotation] = mark.into();
        }
        let listeners = self.listeners();
        if !listeners.is_empty() {
            manifest["spec"] = json!({"listeners": listeners});
        }
        manifest
    }

    /// The Gateway's listeners after that.
    fn after(&self) -> Value {
        let marked = listeners::marks(self.live);
        let is_dropped = |name: &str| {
            marked.values().any(|it| it.name == name && !it.reserved)
                && self.marks.values().all(|it| it.name != name || it.reserved)
        };
        let mut all: IndexMap<_, _> = items(&self.live["spec"]["listeners"])
            .iter()
            .map(|listener| (text(&listener["name"]).to_owned(), listener.clone()))
            .filter(|(name, _)| !is_dropped(name))
            .collect();
        for wanted in self.listeners() {
            let listener = all.entry(text(&wanted["name"]).to_owned()).or_default();
            *listener = diff::overlaid(listener, &wanted);
            listener["allowedRoutes"] = wanted["allowedRoutes"].clone();
        }
        json!({"spec": {"listeners": Vec::from_iter(all.into_values())}})
    }

    /// How the listeners change that the instance of `entry_id` has or had. None if neither
    /// those nor the marks do.
    pub(super) fn changes_for(&self, entry_id: &EntryId) -> Option<Vec<FieldChange>> {
        let before = Self::planned(self.owner, self.live);
        let tag = tag(entry_id);
        let marks = before.marks.values().chain(self.marks.values());
        let own: BTreeSet<_> = marks
            .filter(|it| it.routes.contains_key(&tag))
            .map(|it| it.name.as_str())
            .collect();
        let only_own = |gateway: &Value| {
            let mut listeners = items(&gateway["spec"]["listeners"]).to_vec();
            listeners.retain(|it| own.contains(text(&it["name"])));
            // With one that stays, the lists are compared item by item.
            listeners.push(json!({"name": ""}));
            json!({"spec": {"listeners": listeners}})
        };
        let fields = diff::between(&only_own(self.live), &only_own(&self.after()));
        (!fields.is_empty() || before.marks != self.marks).then_some(fields)
    }
}

/// The instances whose marks `plan` changes, each with its patch, which is null if it goes.
pub(super) fn changes(plan: &Plan) -> impl Iterator<Item = (&EntryId, &Value)> {
    let written = plan.objects.iter().filter(|(_, it)| it.action.is_some());
    let removed = plan
        .removals
        .iter()
        .filter(|(_, it)| it.action == Some(Action::Unpatch));
    written
        .map(|(entry_id, it)| (entry_id, it.wanted.body()))
        .chain(removed.map(|(entry_id, _)| (entry_id, &Value::Null)))
        .filter(|(entry_id, _)| entry_id.is_for_listeners())
}

/// Tells an instance from all others of any project.
fn tag(entry_id: &EntryId) -> String {
    format!("{:.10}", names::digest(&json!(entry_id.patcher)))
}

fn certificate(gateway: &Value, listener: &str) -> Option<Certificate> {
    let mut all = items(&gateway["spec"]["listeners"]).iter();
    let reference = &all.find(|it| it["name"] == listener)?["tls"]["certificateRefs"][0];
    let part = |field: &str| reference[field].as_str().map(str::to_owned);
    part("namespace").zip(part("name"))
}
