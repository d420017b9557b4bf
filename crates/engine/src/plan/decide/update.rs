//! Deciding how an object that exists becomes what a new one would be.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::Key;
use serde_json::{Value, json};

use super::{
    adoption, creation,
    leftovers::Leftovers,
    prediction, replace,
    resolved::Resolved,
    rivals::{self, Merge},
    sparing, unique, yielding,
};
use crate::{
    error::{Error, Result},
    kinds::{self, Lifetime, Preparation},
    kube::{
        ApiError, Resource, Selection,
        fields::{self, MANAGER, Path},
    },
    owner,
    plan::{
        decision::{Decision, KubernetesWrite, ObservedFacts, UNCHECKED, Writes},
        diff,
        observed::DryRun,
        records,
    },
    report::{Action, FieldChange},
};

/// `reset` are the fields to remove, though the project never set them.
pub(super) async fn decide(
    resolved: &Resolved<'_>,
    live: Arc<Value>,
    adopting: bool,
    reset: BTreeSet<Path>,
) -> Result<Decision> {
    let mut body = resolved.marked();
    body["metadata"]["uid"] = live["metadata"]["uid"].clone();
    let gives_way = yielding::give_way(resolved, &live, &mut body).await?;
    let spared = sparing::fields(resolved, &live, &mut body);
    let copies_live_values = gives_way || !spared.is_empty();
    let mut decision = with_body(resolved, live, body, copies_live_values, adopting, reset).await?;
    decision.spared = spared;
    decision.facts = decision.recordable(decision.facts.clone());
    Ok(decision)
}

async fn with_body(
    resolved: &Resolved<'_>,
    live: Arc<Value>,
    mut body: Value,
    copies_live_values: bool,
    adopting: bool,
    reset: BTreeSet<Path>,
) -> Result<Decision> {
    let wanted = resolved.wanted;
    let kind = kinds::of(wanted.key());
    let guess = || diff::overlaid(&live, wanted.body());
    if let Some(pointer) =
        (kind.sticky_field)(&live, &body).filter(|it| !wanted.ignored.iter().any(|own| own == it))
    {
        return replace_without(resolved, live, pointer).await;
    }
    let growth = (kind.preparations)(&live, &body);
    let mut trial = body.clone();
    for preparation in &growth {
        check_growth(resolved, preparation).await?;
        preparation.hold_back(&live, &mut trial);
    }
    if copies_live_values {
        // They must not overwrite newer ones.
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }

    let answer = try_out(resolved, &live, &mut body, &mut trial).await;
    let is_predicted = answer.as_ref().is_err_and(ApiError::was_not_asked);
    let mut steps = Steps {
        resolved,
        live: &live,
        adopting,
        migrates: false,
        removed: reset.clone(),
    };
    let answer = match answer {
        Ok(merged) if adopting => adoption::without_dropped_fields(resolved, &live, &merged).await,
        Ok(merged) => steps.clear(&merged).await,
        Err(_) if is_predicted => Ok(steps.predict(&trial).await),
        Err(error) => Box::pin(steps.get_past(&trial, error)).await,
    };
    let checked = answer.is_ok();
    let mut blocked = None;
    let mut after = match answer {
        Ok(after) => after,
        Err(error) => {
            let fields = diff::between(&live, &guess());
            if let Some(immutable) = replace::immutable_fields(resolved, &error, &fields).await? {
                let reason = format!("{immutable} cannot be changed in place");
                return replace::decide(resolved, live.clone(), fields, &reason).await;
            }
            blocked = Box::pin(unique::holders(resolved, &error)).await;
            if blocked.is_none() && !resolved.may_pass_later(&error) {
                return Err(error.into());
            }
            Box::pin(creation::check_schema(resolved)).await?;
            guess()
        }
    };
    if is_predicted && let Some(replacement) = check_prediction(resolved, &live, &after).await? {
        return Ok(replacement);
    }
    growth
        .iter()
        .for_each(|preparation| preparation.copy_fields(&body, &mut after));
    (kind.mark_made_up)(&live, &body, &mut after);
    let fields = diff::between(&live, &after);
    let marked = resolved.context.owner.has_marked(&live);
    // Without a dry run, a field that was dropped goes unseen.
    let protection_changes = resolved.protection_changes(&live);
    if fields.is_empty() && marked && checked && !adopting && !protection_changes {
        return Ok(Decision::unchanged(
            wanted,
            ObservedFacts::of(wanted, &live),
        ));
    }

    let mut notes = Vec::from_iter(
        growth
            .iter()
            .filter_map(Preparation::note)
            .map(str::to_owned),
    );
    if !reset.is_empty() {
        notes.push("what was added by hand is removed".to_owned());
    } else if !adopting {
        let culprit = culprit(resolved, &live, &after, &fields, steps.migrates);
        notes.extend(culprit.filter(|_| checked));
        notes.extend((!marked).then(|| "its ownership marks were removed".to_owned()));
    }
    let protection = records::protection(owner::is_protected(wanted.body()));
    notes.extend((protection_changes && !adopting).then(|| protection.to_owned()));
    notes.extend((!checked || is_predicted).then(|| UNCHECKED.to_owned()));
    let Steps {
        migrates, removed, ..
    } = steps;
    let ownership = [
        migrates.then_some(Preparation::Migrate),
        adopting.then_some(Preparation::Inherit),
        (!removed.is_empty()).then_some(Preparation::Claim(removed)),
    ];
    let writes = Writes::Kubernetes(KubernetesWrite::Update {
        live,
        body: body.into(),
        preparations: ownership.into_iter().flatten().chain(growth).collect(),
    });
    Ok(Decision {
        notes,
        blocked,
        ..Decision::new(wanted, Action::Update, writes, fields)
    })
}

/// The replacement of an object from which the server would not drop the field at `pointer`.
async fn replace_without(
    resolved: &Resolved<'_>,
    live: Arc<Value>,
    pointer: &str,
) -> Result<Decision> {
    replace::check_successor(resolved).await?;
    let mut after = diff::overlaid(&live, resolved.wanted.body());
    after.pointer_mut(pointer).map(Value::take);
    let fields = diff::between(&live, &after);
    let reason = format!(
        "{} cannot be dropped in place",
        pointer[1..].replace('/', ".")
    );
    replace::decide(resolved, live, fields, &reason).await
}

/// The dry run of `trial`. A Job that is done keeps its pod template, there and in `body`, if only
/// the library's defaults have changed: those are no reason to run it again.
async fn try_out(
    resolved: &Resolved<'_>,
    live: &Value,
    body: &mut Value,
    trial: &mut Value,
) -> Result<Value, ApiError> {
    let wanted = resolved.wanted;
    let answer = resolved
        .dry_run(DryRun::Apply(trial.clone(), MANAGER))
        .await;
    let entry = resolved.recorded.entry.as_ref();
    let keeps_template = answer
        .as_ref()
        .is_err_and(|it| it.was_not_asked() || it.code == 422)
        && kinds::of(wanted.key()).lifetime == Lifetime::Job
        && !resolved.context.forces(&wanted.instance)
        && entry.is_some_and(|entry| wanted.is_done_in(entry));
    if !keeps_template {
        return answer;
    }
    body["spec"]["template"] = live["spec"]["template"].clone();
    trial.clone_from(body);
    resolved
        .dry_run(DryRun::Apply(trial.clone(), MANAGER))
        .await
}

/// Checks what the server was not asked about. Returns the replacement, if `after` takes one.
async fn check_prediction(
    resolved: &Resolved<'_>,
    live: &Arc<Value>,
    after: &Value,
) -> Result<Option<Decision>> {
    let fields = diff::between(live, after);
    let is_immutable =
        |it: &&FieldChange| prediction::is_immutable(resolved.wanted.key(), live, &it.path);
    if let Some(field) = fields.iter().find(is_immutable) {
        let reason = format!("{} cannot be changed in place", field.path);
        return replace::decide(resolved, live.clone(), fields, &reason)
            .await
            .map(Some);
    }
    if !fields.is_empty() {
        Box::pin(creation::check_schema(resolved)).await?;
    }
    Ok(None)
}

/// The note on who has changed the `fields` that the apply takes back, if someone else has.
fn culprit(
    resolved: &Resolved<'_>,
    live: &Value,
    after: &Value,
    fields: &[FieldChange],
    migrates: bool,
) -> Option<String> {
    // Whoever removes a field leaves no trace in the object.
    let is_from_outside =
        resolved.is_asked_as_before() && fields.iter().any(|it| it.path != "spec.replicas");
    let editors = diff::editors(live, after).filter(|_| !migrates);
    editors.or(is_from_outside.then(|| "changed outside Lodestate".into()))
}

/// What has to be done to the managed fields before the apply.
struct Steps<'a> {
    resolved: &'a Resolved<'a>,
    live: &'a Value,
    adopting: bool,
    migrates: bool,
    /// The fields that the apply is to remove, though they are not ours.
    removed: BTreeSet<Path>,
}

impl Steps<'_> {
    /// The dry run `merged` without what would be left over.
    async fn clear(&mut self, merged: &Value) -> Result<Value, ApiError> {
        let Self { resolved, live, .. } = *self;
        if !resolved.is_asked_as_before() {
            self.removed
                .extend(Leftovers::new(resolved, live, merged).find().await);
        }
        adoption::without(resolved, live, merged, &self.removed).await
    }

    /// What `body` most likely leads to, for a run that cannot ask the server.
    async fn predict(&mut self, body: &Value) -> Value {
        let Self { resolved, live, .. } = *self;
        let merged = Merge::of(live, body, self.adopting).merged;
        self.removed
            .extend(Leftovers::new(resolved, live, &merged).dropped());
        let schemas = resolved.cluster.schemas(&resolved.resource).await;
        let merged = fields::without(&merged, &self.removed);
        prediction::settled(live, merged, schemas.as_deref())
    }

    /// What `body` leads to, if its `refusal` can be put down to the live object.
    async fn get_past(&mut self, body: &Value, refusal: ApiError) -> Result<Value, ApiError> {
        let Self { resolved, live, .. } = *self;
        self.migrates = rivals::is_over_versions(live, &refusal);
        if !self.migrates && (refusal.code != 422 || replace::is_over_immutable(&refusal)) {
            return Err(refusal);
        }
        // An apply of nothing gives managed fields to an object that has none.
        let mut tracked = live.clone();
        if fields::entries(live).next().is_none() {
            let metadata = json!({"name": live["metadata"]["name"]});
            let nothing = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
            tracked = resolved.dry_run(DryRun::Apply(nothing, MANAGER)).await?;
        }
        let mut merge = Merge::of(&tracked, body, self.adopting);
        self.removed
            .extend(Leftovers::new(resolved, live, &merge.merged).dropped());
        let edited = fields::without(&merge.merged, &self.removed);
        let mut after = match resolved.dry_run(DryRun::Edit(live, &edited)).await {
            Err(error) if error.code == 422 => {
                let (after, rivals) = merge
                    .without_rivals(resolved, live, edited, &error)
                    .await
                    .ok_or(error)?;
                self.removed.extend(rivals);
                after
            }
            answer => answer?,
        };
        after["metadata"]["managedFields"] = merge.merged["metadata"]["managedFields"].take();
        let stale = Leftovers::new(resolved, live, &after)
            .stale_defaults(&BTreeSet::new())
            .await
            .unwrap_or_default();
        let after = adoption::without(resolved, live, &after, &stale).await?;
        self.removed.extend(stale);
        Ok(after)
    }
}

/// Dry-runs the growth of a StatefulSet's PersistentVolumeClaims, which their class may forbid.
async fn check_growth(resolved: &Resolved<'_>, preparation: &Preparation) -> Result<()> {
    let Resolved {
        cluster, context, ..
    } = resolved;
    let set = resolved.wanted.key();
    let pvcs = Resource::pvcs();
    if !matches!(preparation, Preparation::Grow(_)) {
        return Ok(());
    }
    for pvc in cluster
        .list(&pvcs, &Selection::within(&set.namespace))
        .await?
    {
        let key = Key::of(&set.target, &pvc);
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": pvc["spec"]["storageClassName"]}});
        let class = context.desired.owner(&Key::of(&set.target, &class));
        let may_grow_by_then =
            class.is_some_and(|it| it.wanted.body()["allowVolumeExpansion"] == true);
        if let Some(size) = preparation
            .size_for(&set.name, &pvc)
            .filter(|_| !may_grow_by_then)
        {
            let body = json!({
                "apiVersion": "v1", "kind": key.kind, "metadata": {"name": key.name},
                "spec": {"resources": {"requests": {"storage": size}}},
            });
            let grown = cluster
                .dry_run(&pvcs, &key, DryRun::Apply(body, "lodestate-grow"))
                .await;
            if let Some(error) = grown.err().filter(|error| !error.was_not_asked()) {
                return Err(Error::from(error).about(format!("cannot grow {key}")));
            }
        }
    }
    Ok(())
}
