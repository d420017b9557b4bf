//! Routes that the server would take, and that would not serve as they are written.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use lodestate_model::{Key, Mode, listeners::GROUP, names};
use serde_json::Value;

use super::{
    guarded_paths, live,
    neighbours::{Neighbours, Port},
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    hint::Hint,
    kinds::routes,
    kube::{ApiError, fields},
    plan::{
        context::Context,
        listeners::{self, Listeners},
        observed::{DryRun, Read},
        operations::Plan,
    },
    report::Action,
    state::EntryId,
};

pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let mut refusals = missing_filters(context, plan).await?;
    let mut neighbours = Neighbours::default();
    let mut taken = taken_places(context, plan, &mut neighbours).await?;
    if taken.is_empty() {
        taken = unfit_listeners(context, plan).await?;
    }
    refusals.extend(taken);
    refusals.extend(guarded_paths::refusals(context, plan, &mut neighbours).await?);
    Ok(refusals)
}

/// A controller drops a rule whose filter it cannot find, and a wider rule gets its requests.
async fn missing_filters(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let desired = &context.desired;
    let mut refusals = Vec::new();
    for wanted in plan
        .objects
        .values()
        .map(|it| &it.wanted)
        .filter(|it| !it.pending)
    {
        for named in routes::named_by_filters(wanted.key(), wanted.body()) {
            let removal = plan.removals.get(&EntryId::owned(&named));
            let is_deleted = removal.is_some_and(|it| it.action == Some(Action::Delete));
            if desired.owner(&named).is_some()
                || (!is_deleted && may_exist(context, wanted, &named).await?)
            {
                continue;
            }
            let alike = desired
                .owned_keys()
                .filter(|it| it.is(&named.group, &named.kind));
            let advice = match names::nearest(&named.name, alike.map(|it| it.name.as_str())) {
                Some(name) if name != named.name => format!("Did you mean `{name}`?"),
                _ => "Add it to the project, in that namespace, or take the filter out".to_owned(),
            };
            let fate = if is_deleted {
                "would be deleted"
            } else {
                "neither the project nor the cluster has"
            };
            let message = format!("{}: a filter names {named}, which {fate}", wanted.key());
            refusals.push(Error::of(Code::NotFound, message).advise(advice));
        }
    }
    Ok(refusals)
}

async fn may_exist(context: &Context, route: &Wanted, named: &Key) -> Result<bool> {
    let cluster = context.observed.cluster(route.target()).await?;
    let discovery = cluster.discovery();
    let Some(resource) = discovery.versions(&named.group, &named.kind).next() else {
        return Ok(false);
    };
    match cluster.get(resource, named, Read::Cached).await {
        Err(error) if error.is_forbidden() => Ok(true),
        live => Ok(live?.is_some()),
    }
}

/// Of two routes for one host and path only one gets traffic, though both are accepted.
async fn taken_places(
    context: &Context,
    plan: &Plan,
    neighbours: &mut Neighbours,
) -> Result<Vec<Error>> {
    let mut served = HashMap::<&str, HashMap<(Port, String), String>>::new();
    let mut refusals = Vec::new();
    let mut refused = HashSet::new();
    for decision in plan.objects.values().filter(|it| it.action.is_some()) {
        let wanted = &decision.wanted;
        let key = wanted.key();
        if !key.is(GROUP, "HTTPRoute")
            || wanted.object.mode != Mode::Own
            || context.may_take(&wanted.instance)
        {
            continue;
        }
        if !served.contains_key(key.target.as_str()) {
            let others = neighbours.beside(context, wanted.target(), key).await?;
            let held = others.iter().flat_map(|other| {
                places(&other.ports, &other.route).map(|place| (place, other.name.clone()))
            });
            served.insert(&key.target, held.collect());
        }
        let had = decision.live().map(routes::places).unwrap_or_default();
        let ports = neighbours.ports(context, key, wanted.body()).await?;
        let mut new = places(&ports, wanted.body()).filter(|(_, place)| !had.contains(place));
        let taken = new.find_map(|it| Some((served[key.target.as_str()].get(&it)?, it.1)));
        if let Some((other, place)) = taken.filter(|(_, place)| refused.insert(place.clone())) {
            refusals.push(taken_by(context, wanted, &place, other));
        }
    }
    Ok(refusals)
}

/// Each host and path that `route` serves, on each of its `ports`.
fn places(ports: &BTreeSet<Port>, route: &Value) -> impl Iterator<Item = (Port, String)> {
    let places = routes::places(route).into_iter();
    places.flat_map(|place| ports.iter().map(move |port| (port.clone(), place.clone())))
}

pub(super) fn taken_by(context: &Context, wanted: &Wanted, place: &str, other: &str) -> Error {
    let message = format!(
        "{other} already serves {place}, so the route of `{}` may get no traffic. Give it another `fqdn` or `path`",
        wanted.instance
    );
    let hint = Hint::AdoptPlace(wanted.instance.clone());
    context.with_way_on(Error::of(Code::NotOwned, message), hint)
}

/// Checks each Gateway as it is once all of the plan's changes to its listeners are made.
/// Its marks tell what other projects serve, even where their routes may not be listed.
async fn unfit_listeners(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let mut by_gateway = BTreeMap::<_, Vec<_>>::new();
    for (entry_id, patch) in listeners::changes(plan) {
        by_gateway
            .entry(&entry_id.key)
            .or_default()
            .push((entry_id, patch));
    }
    let mut refusals = Vec::new();
    for (key, changes) in by_gateway {
        let written = changes
            .iter()
            .filter_map(|(entry_id, _)| plan.objects.get(*entry_id));
        let written = Vec::from_iter(written.map(|it| &it.wanted));
        let Some(first) = written.first() else {
            continue;
        };
        let Some(live) = live::read(context, key, first.object.api_version()).await? else {
            continue;
        };
        let mut listeners = Listeners::planned(&context.owner, &live);
        for wanted in written.iter().filter(|it| !context.may_take(&it.instance)) {
            let rival = listeners.rival(wanted.body());
            refusals.extend(rival.map(|(place, project)| {
                taken_by(context, wanted, &place, &format!("the project `{project}`"))
            }));
        }
        let own = plan.objects.get(&EntryId::owned(key));
        if own.is_some_and(|it| it.action.is_some()) || written.iter().any(|it| it.pending) {
            continue;
        }
        changes
            .iter()
            .for_each(|(entry_id, patch)| listeners.set(entry_id, patch));
        let mut manifest = listeners.manifest();
        fields::remove(
            &mut manifest,
            &["f:metadata", "f:resourceVersion"].map(str::to_owned),
        );
        let cluster = context.observed.cluster(first.target()).await?;
        if let Some(resource) = cluster
            .discovery()
            .nearest(key, first.object.api_version())?
        {
            let answer = cluster
                .dry_run(&resource, key, DryRun::Apply(manifest, listeners::MANAGER))
                .await;
            let may_pass = |error: &ApiError| {
                error.was_not_asked()
                    || error.is_webhook_down()
                    || (error.is_forbidden() && cluster.has_derived_credentials())
            };
            refusals.extend(
                answer
                    .err()
                    .filter(|it| !may_pass(it))
                    .map(|it| Error::from(it).about(key)),
            );
        }
    }
    Ok(refusals)
}
