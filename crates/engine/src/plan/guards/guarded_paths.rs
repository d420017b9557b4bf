//! A path that one project guards, under a wider route of another's.
//!
//! Each guarded route has a closing route, which keeps the path from wider ones. It is by that
//! route that the guards of other projects are known.

use lodestate_model::{
    Key, Target,
    json::items,
    listeners::GROUP,
    matcher::{Overlap, Reach},
};
use serde_json::Value;

use super::neighbours::{Neighbour, Neighbours};
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kinds::routes::is_closing,
    plan::{context::Context, operations::Plan},
    report::Action,
};

/// A refusal for each route by which the gateway would newly prefer a wider one to a guarded one.
pub(super) async fn refusals(
    context: &Context,
    plan: &Plan,
    neighbours: &mut Neighbours,
) -> Result<Vec<Error>> {
    let mut refusals = Vec::new();
    for decision in plan.objects.values().filter(|it| it.action.is_some()) {
        let wanted = &decision.wanted;
        let (key, ours) = (wanted.key(), wanted.body());
        if !key.is(GROUP, "HTTPRoute") || context.permits.replace.allows(&wanted.instance) {
            continue;
        }
        let bypassed = |ours: &Value, theirs: &Value| {
            let mut places = exposed(ours, theirs, Overlap::Outranks);
            places.extend(exposed(theirs, ours, Overlap::Outranks));
            places
        };
        for other in meeting(context, neighbours, wanted.target(), key, ours).await? {
            let before = decision.live().map(|live| bypassed(live, &other.route));
            let mut places = bypassed(ours, &other.route).into_iter();
            let Some(place) = places.find(|it| !before.iter().flatten().any(|old| old == it))
            else {
                continue;
            };
            let (instance, other) = (&wanted.instance, &other.name);
            let message = match is_closing(ours) {
                true => format!(
                    "{other} would serve {place} past the guard of `{instance}`, since the gateway prefers that route"
                ),
                false => format!(
                    "{other} guards {place}, and the gateway would prefer the route of `{instance}` for it"
                ),
            };
            let advice = "Give each host of the wider route, and each of its rules with conditions, a route of its own with a narrower path";
            let refusal = Error::of(Code::Conflict, message).advise(advice);
            refusals.push(refusal.hint(Hint::Accept {
                instance: instance.clone(),
                what: "that the guard is bypassed",
            }));
            break;
        }
    }
    Ok(refusals)
}

/// A warning for each path that loses its guard to the wider route of someone else.
pub(super) async fn warnings(context: &Context, plan: &Plan) -> Result<Vec<String>> {
    let mut neighbours = Neighbours::default();
    let mut warnings = Vec::new();
    for removal in plan.removals.values() {
        let found = removal.found.as_ref().filter(|it| is_closing(&it.live));
        let Some(found) = found.filter(|_| removal.action == Some(Action::Delete)) else {
            continue;
        };
        let key = &removal.entry_id.key;
        for other in meeting(context, &mut neighbours, &removal.target, key, &found.live).await? {
            let mut opened = exposed(&other.route, &found.live, Overlap::Wider);
            let wanted = context.desired.objects.iter();
            for (_, staying) in wanted.filter(|(id, _)| !plan.removals.contains_key(*id)) {
                let closed = exposed(&other.route, staying.wanted.body(), Overlap::Wider);
                opened.retain(|place| !closed.contains(place));
            }
            warnings.extend(opened.iter().map(|place| {
                format!(
                    "{place} is guarded no longer, and {} can serve it to anyone",
                    other.name
                )
            }));
        }
    }
    warnings.sort();
    warnings.dedup();
    Ok(warnings)
}

/// The neighbours that are on a port of `route`.
async fn meeting<'a>(
    context: &Context,
    neighbours: &'a mut Neighbours,
    target: &Target,
    key: &Key,
    route: &Value,
) -> Result<impl Iterator<Item = &'a Neighbour> + use<'a>> {
    let ports = neighbours.ports(context, key, route).await?;
    let closes = is_closing(route);
    let all = neighbours.beside(context, target, key).await?.iter();
    Ok(all.filter(move |it| is_closing(&it.route) != closes && !it.ports.is_disjoint(&ports)))
}

/// The hosts and paths of `closing`, if that is a closing route, with which `wider` has this overlap.
fn exposed(wider: &Value, closing: &Value, overlap: Overlap) -> Vec<String> {
    if !is_closing(closing) {
        return Vec::new();
    }
    let wider = Reach::of(wider, |rule| !items(&rule["backendRefs"]).is_empty());
    let closed = Reach::of(closing, |_| true);
    let hosts = wider.shared_hosts(closed.hosts);
    let guarded = closed.matchers.into_iter().filter(|it| !it.is_disguise());
    guarded
        .filter(|it| wider.overlap(&hosts, *it) == overlap)
        .flat_map(|it| hosts.iter().map(move |host| format!("{host}{}", it.path())))
        .collect()
}
