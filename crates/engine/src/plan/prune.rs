//! Deciding about what the inventory has and the project no longer wants.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use futures::future::try_join_all;
use lodestate_model::{
    Key, Mode,
    json::{items, text},
    question::Defined,
};
use serde_json::Value;

use super::{
    context::{Context, Recorded},
    decision::UNCHECKED,
    delete_check::{DeleteCheck, volumes},
    diff, hooks,
    listeners::Listeners,
    marks::Marks,
    migrations,
    observed::{DryRun, ObservedCluster, Read},
    operations::Plan,
    removal::{Found, Removal},
    rewrite::Rewrite,
    scope::Scope,
    serving, succession,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    kinds::{self, Holds},
    kube::{Resource, Selection, fields},
    object,
    report::Action,
    state::{Entry, EntryId, Holders},
};

struct Pruning<'a> {
    context: &'a Context,
    scope: &'a Scope,
    check: DeleteCheck<'a>,
    /// The objects that the project patches or reads, each with an instance that does.
    used: HashMap<&'a Key, &'a str>,
    /// Those that an object needs which a rollback leaves as it is, likewise.
    needed: HashMap<&'a Key, &'a str>,
    /// The PersistentVolumeClaims that its workloads mount, likewise.
    mounted: OnceLock<HashMap<Key, &'a str>>,
}

/// Decides about the unwanted entries, in the order of removal. Those of a cluster or
/// provider that the project no longer has become `refusals`.
pub(super) async fn decide(
    context: &Context,
    plan: &Plan,
    refusals: &mut Vec<Error>,
) -> Result<Vec<Removal>> {
    let scope = &plan.scope;
    let mut needed = HashMap::new();
    for decision in plan.objects.values() {
        let keys = decision.spared.iter().flat_map(|it| &it.needs);
        needed.extend(keys.map(|key| (key, decision.wanted.instance.as_str())));
    }
    let mut used = HashMap::new();
    for (_, result) in context.desired.results() {
        let patches = result
            .objects
            .iter()
            .filter(|wanted| wanted.object.mode == Mode::Patch);
        used.extend(
            patches
                .chain(&result.reads)
                .map(|wanted| (wanted.key(), wanted.instance.as_str())),
        );
    }
    let pruning = Pruning {
        context,
        scope,
        check: DeleteCheck::new(context),
        used,
        needed,
        mounted: OnceLock::new(),
    };
    let mut removals = pruning.unwanted(refusals);
    let mut decisions = Vec::new();
    for removal in &mut removals {
        decisions.push(pruning.decide(removal));
    }
    let pvcs = try_join_all(decisions).await?;
    removals.extend(pvcs.into_iter().flatten());
    serving::keep_controllers(context, scope, &mut removals);

    // What a Namespace or CRD would take with it depends on what becomes of everything else.
    let is_open =
        |removal: &Removal| removal.is_container() && removal.action == Some(Action::Delete);
    if removals.iter().any(is_open) {
        let wanted = context
            .desired
            .owned_keys()
            .chain(pruning.used.keys().copied())
            .cloned()
            .collect();
        let neighbours =
            Removal::neighbours(&Vec::from_iter(&removals), &context.state.inventory, wanted);
        let check = DeleteCheck::among(context, neighbours);
        let mut looks = Vec::new();
        for removal in removals.iter_mut().filter(|removal| is_open(removal)) {
            looks.push(removal.submit(&check));
        }
        try_join_all(looks).await?;
    }
    removals.sort_by_cached_key(|removal| {
        let (is_container, depth, rank) = removal.wave();
        (is_container, depth, removal.instance().to_owned(), rank)
    });
    Ok(removals)
}

impl<'a> Pruning<'a> {
    /// An undecided removal for each unwanted entry that the project holds credentials for.
    fn unwanted(&self, refusals: &mut Vec<Error>) -> Vec<Removal> {
        let Context { desired, state, .. } = self.context;
        let inventory = &state.inventory;
        let hooked: HashSet<_> = desired
            .results()
            .flat_map(|(_, result)| hooks::entry_ids(self.context, result))
            .collect();
        let lineages = LazyCell::new(|| succession::lineages(desired));
        let mut removals = Vec::new();
        let mut stranded = BTreeMap::<_, BTreeSet<_>>::new();
        for (entry_id, entry) in &inventory.entries {
            let is_wanted = desired.objects.contains_key(entry_id) || hooked.contains(entry_id);
            if is_wanted || !entry.instances.iter().all(|name| self.scope.includes(name)) {
                continue;
            }
            let Some(target) = desired.targets.get(&entry_id.key.target) else {
                stranded
                    .entry(&entry_id.key.target)
                    .or_default()
                    .extend(entry.instances.iter().cloned());
                continue;
            };
            let depths = entry
                .instances
                .iter()
                .filter_map(|name| Some(inventory.instances.get(name)?.depth));
            let depth = depths.min().unwrap_or(0);
            let stays = |name: &String| desired.instances.successor(name).is_some();
            let is_content = !self.scope.destroy
                && kinds::has_content(&entry_id.key)
                && entry_id.patcher.is_none();
            let has_successor =
                is_content && lineages.contains(&succession::lineage(&entry_id.key));
            let is_superseded =
                has_successor || (is_content && entry.derived && entry.instances.iter().any(stays));
            let mut holders = self.holders(&entry_id.key, entry);
            holders.protect &= !is_superseded;
            removals.push(Removal {
                is_superseded,
                has_successor,
                ..Removal::new(
                    entry_id.clone(),
                    entry.clone(),
                    target.clone(),
                    holders,
                    depth,
                )
            });
        }
        // A rollback is for undoing a bad release, which must not wait for this.
        for (id, instances) in stranded
            .into_iter()
            .filter(|_| self.context.rollback.is_none())
        {
            let name = inventory.targets.get(id).unwrap_or(id);
            let instances = Vec::from_iter(instances).join(" ");
            let message = format!(
                "the project still has objects in `{name}`, and no instance connects to it any more. Put that \
                 instance back until they are removed, or leave them there with `lodestate forget {instances}`"
            );
            refusals.push(Error::of(Code::Stranded, message));
        }
        removals
    }

    fn holders(&self, key: &Key, entry: &Entry) -> Holders {
        let mut holders = self
            .context
            .holders(self.scope, entry.instances.clone(), entry.protect);
        // A namespace that is merely ensured stays for as long as anything protected is in it.
        holders.protect &= !(entry.mode == Mode::Ensure && kinds::is_namespace(key));
        holders
    }

    /// Decides about `removal`, and returns the removals of the PersistentVolumeClaims
    /// that it leaves behind.
    async fn decide(&self, removal: &mut Removal) -> Result<Vec<Removal>> {
        let look = if removal.target.is_cluster() {
            self.in_cluster(removal).await
        } else {
            self.at_provider(removal).await
        };
        look.map_err(|error| {
            let instances = removal.entry.instances.join(" ");
            let error = error.about(format!(
                "cannot tell whether {} is still there",
                removal.entry_id.key
            ));
            error.advise(format!(
                "If it is gone for good, run `lodestate forget {instances}`"
            ))
        })?;
        self.spare(removal);
        if removal.action == Some(Action::Delete) && !removal.is_container() {
            Box::pin(removal.submit(&self.check)).await?;
        }
        if removal.is_superseded && removal.action == Some(Action::Delete) {
            removal.note = Some("once no pod needs it".to_owned());
        }
        tracing::debug!(object = %removal.entry_id.key, action = ?removal.action, note = ?removal.note, "unwanted");
        match &removal.found {
            Some(found)
                if removal.action == Some(Action::Delete)
                    && has_templates(&removal.entry_id.key) =>
            {
                Box::pin(self.left_behind(removal, &found.live)).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// The removals of the PersistentVolumeClaims that were made for `set`. Their entries
    /// have the mode `Ensure`.
    async fn left_behind(&self, set: &Removal, live: &Value) -> Result<Vec<Removal>> {
        let Context {
            desired,
            state,
            observed,
            ..
        } = self.context;
        let key = &set.entry_id.key;
        let cluster = observed.cluster(&set.target).await?;
        let made = self
            .check
            .volumes
            .made_for(&*cluster, key, live)
            .await
            .map_err(|error| error.about(key))?;
        let mut removals = Vec::new();
        for pvc in made {
            let entry_id = EntryId::owned(&Key::of(&key.target, &pvc));
            if state.inventory.entries.contains_key(&entry_id)
                || desired.objects.contains_key(&entry_id)
            {
                continue;
            }
            let entry = Entry::new(
                "v1",
                Mode::Ensure,
                set.entry.instances.clone(),
                set.entry.protect,
            );
            let entry = Entry {
                uid: object::uid(&pvc),
                ..entry
            };
            let mut removal = Removal::new(
                entry_id,
                entry,
                set.target.clone(),
                set.holders.clone(),
                set.depth,
            );
            if self.is_taken_back(&removal) || !removal.confirm_ownership(&self.context.owner, &pvc)
            {
                continue;
            }
            removal.found = Some(Found {
                resource: Resource::pvcs(),
                live: Arc::new(pvc),
            });
            removal.action = Some(Action::Delete);
            self.spare(&mut removal);
            if removal.action == Some(Action::Delete) {
                removal.submit(&self.check).await?;
            }
            removals.push(removal);
        }
        Ok(removals)
    }

    /// Overrules a deletion for what the project still does with the object.
    fn spare(&self, removal: &mut Removal) {
        if removal.action != Some(Action::Delete) {
            return;
        }
        let instances = &self.context.desired.instances;
        let had_it = |user: &str| {
            removal
                .entry
                .instances
                .iter()
                .any(|name| instances.successor(name).is_some_and(|it| it.name == user))
        };
        match self.used.get(&removal.entry_id.key) {
            _ if self.is_taken_back(removal) => {
                removal.set(Action::Record, "it was kept, and is taken back")
            }
            Some(user) if had_it(user) => {
                removal.set(
                    Action::Record,
                    "it is only patched or read now, and no longer the project's to delete",
                );
            }
            Some(user) => removal.set(Action::Keep, format!("`{user}` still uses it")),
            None if let Some(user) = self.needed.get(&removal.entry_id.key) => {
                removal.is_superseded = false;
                removal.has_successor = false;
                removal.set(
                    Action::Keep,
                    format!("`{user}` stays as it is, and needs it"),
                );
            }
            None if removal.entry.shared && self.context.is_preview => {
                removal.set(Action::Record, "it stays for the other environments");
            }
            None if removal.entry.adopted && self.context.rollback.is_some() => {
                removal.set(
                    Action::Keep,
                    "it was adopted, and a rollback cannot give it back",
                );
            }
            None => {
                if let Some(user) = self.mounting(&removal.entry_id.key) {
                    removal.set(Action::Keep, format!("`{user}` mounts it"));
                }
            }
        }
    }

    /// An instance with a workload that mounts `key`.
    fn mounting(&self, key: &Key) -> Option<&'a str> {
        let gather = || {
            let wanted = self.context.desired.objects.values().map(|it| &it.wanted);
            let pvcs = |it: &'a Arc<Wanted>| {
                let pvcs = kinds::pods::pvcs(it.key(), it.body()).into_iter();
                pvcs.map(|pvc| (pvc, it.instance.as_str()))
            };
            wanted.flat_map(pvcs).collect()
        };
        kinds::is_pvc(key).then(|| self.mounted.get_or_init(gather).get(key).copied())?
    }

    /// Whether it is a StatefulSet's PersistentVolumeClaim, and the project wants that set.
    fn is_taken_back(&self, removal: &Removal) -> bool {
        let key = &removal.entry_id.key;
        let mut wanted = self
            .context
            .desired
            .objects
            .values()
            .map(|declared| &declared.wanted);
        removal.is_templated_pvc()
            && wanted.any(|set| {
                has_templates(set.key())
                    && kinds::namespace_of(set.key()) == kinds::namespace_of(key)
                    && volumes::is_named_for(set.body(), &key.name)
            })
    }

    async fn at_provider(&self, removal: &mut Removal) -> Result<()> {
        let observed = &self.context.observed;
        let marks = Marks::of(self.context, Some(&removal.entry));
        if !observed.capabilities(&removal.target).reachable {
            removal.set(Action::Delete, "only planned");
        } else if let Some(found) = observed
            .external(&removal.target, &removal.entry_id.key)
            .await?
            && found.owners.iter().any(|owner| marks.include(owner))
        {
            removal.action = Some(Action::Delete);
            removal.note = (found.owners.len() > 1)
                .then(|| "it stays for the other projects that share it".into());
        }
        Ok(())
    }

    async fn in_cluster(&self, removal: &mut Removal) -> Result<()> {
        let cluster = self.context.observed.cluster(&removal.target).await?;
        let key = removal.entry_id.key.clone();
        let Some(resource) = cluster
            .discovery()
            .nearest(&key, &removal.entry.api_version)?
        else {
            if may_be_defined(&*cluster, &key).await? {
                let note = "the cluster does not serve its kind now, so it may still be there";
                removal.set(Action::Keep, note);
            }
            return Ok(());
        };
        let Some(mut live) = cluster.get(&resource, &key, Read::Cached).await? else {
            return Ok(());
        };
        if removal.entry_id.is_for_listeners() {
            let mut listeners = Listeners::planned(&self.context.owner, &live);
            listeners.set(&removal.entry_id, &Value::Null);
            if let Some(fields) = listeners.changes_for(&removal.entry_id) {
                removal.action = Some(Action::Unpatch);
                removal.fields = fields;
            }
        } else if removal.entry_id.patcher.is_some() {
            Box::pin(self.unpatch(removal, &*cluster, &resource, &live)).await;
        } else if key == self.context.state_namespace {
            removal.note = Some(format!(
                "{key} is left alone: projects keep their state in it"
            ));
        } else if kinds::is_permanent(&key) {
            removal.note = Some(format!("{key} is left alone: it is part of Kubernetes"));
        } else if removal.confirm_ownership(&self.context.owner, &live) {
            removal.action = Some(Action::Delete);
            if !self.scope.destroy {
                // Kept, it would go on closing a path that its instance no longer guards.
                let stays = self
                    .context
                    .desired
                    .instances
                    .successor(removal.instance())
                    .is_some();
                removal.holders.protect &= !(stays && kinds::routes::is_closing(&live));
                migrations::wind_up(self.context, removal, &live);
            }
        }
        // To strip a copy that the cache shares would free no memory.
        Arc::get_mut(&mut live)
            .into_iter()
            .for_each(|live| strip_for_removal(&key, live));
        removal.found = Some(Found { resource, live });
        Ok(())
    }

    async fn unpatch(
        &self,
        removal: &mut Removal,
        cluster: &dyn ObservedCluster,
        resource: &Resource,
        live: &Value,
    ) {
        let entry_id = &removal.entry_id;
        let overwritten = Recorded::of(&self.context.state, entry_id).overwritten;
        let Some(rewrite) = Rewrite::undoing(self.context, entry_id, &overwritten, live) else {
            return;
        };
        let patcher = entry_id.patcher.as_deref().unwrap_or_default();
        let Ok(mut after) = cluster
            .dry_run(
                resource,
                &entry_id.key,
                DryRun::Apply(rewrite.body, patcher),
            )
            .await
        else {
            return removal.set(Action::Unpatch, UNCHECKED);
        };
        // The patches that stay are written first, and hold on to what they set.
        let wanted = self
            .context
            .desired
            .objects
            .values()
            .map(|declared| &declared.wanted);
        let staying: Vec<_> = wanted
            .filter(|it| it.entry_id.key == entry_id.key && it.entry_id.patcher.is_some())
            .collect();
        for path in fields::leaves(&fields::owned(live, |manager| manager == patcher)) {
            if let Some(value) = fields::get(live, path)
                && staying
                    .iter()
                    .any(|patch| fields::get(patch.body(), path).is_some())
            {
                fields::set(&mut after, path, value.clone());
            }
        }
        // The order of a Gateway's listeners means nothing.
        if let Some(Value::Array(listeners)) = after.pointer_mut("/spec/listeners") {
            let before = items(&live["spec"]["listeners"]);
            listeners.sort_by_key(|it| before.iter().position(|old| old["name"] == it["name"]));
        }
        removal.action = Some(Action::Unpatch);
        removal.fields = diff::between(live, &after);
    }
}

/// Whether a CustomResourceDefinition still has the kind of `key`, which is not served.
/// Its objects are gone only once that is.
async fn may_be_defined(cluster: &dyn ObservedCluster, key: &Key) -> Result<bool> {
    let crds = Resource::crds();
    let selection = Selection {
        metadata_only: true,
        ..Selection::default()
    };
    let heads = match cluster.list(&crds, &selection).await {
        Err(error) if error.is_forbidden() => return Ok(true),
        heads => heads?,
    };
    let names = heads.iter().map(|head| text(&head["metadata"]["name"]));
    for name in names.filter(|name| {
        name.split_once('.')
            .is_some_and(|(_, group)| group == key.group)
    }) {
        match cluster
            .get(&crds, &crds.key(&key.target, "", name), Read::Cached)
            .await
        {
            Ok(Some(crd)) if Defined::of(&crd).kind == key.kind => return Ok(true),
            Err(error) if error.is_forbidden() => return Ok(true),
            other => drop(other?),
        }
    }
    Ok(false)
}

fn has_templates(key: &Key) -> bool {
    kinds::of(key).holds == Holds::TemplatedVolumes
}

/// Drops the managed fields, and a workload's spec and status. They are most of what a
/// destroy would hold.
fn strip_for_removal(key: &Key, live: &mut Value) {
    fields::strip(live);
    if let Some(live) = live
        .as_object_mut()
        .filter(|_| kinds::of(key).pod_template.is_some() && !has_templates(key))
    {
        live.retain(|field, _| field != "spec" && field != "status");
    }
}
