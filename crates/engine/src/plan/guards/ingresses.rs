//! Of two Ingresses for one host and path, the server takes both and only one gets traffic.

use std::collections::{BTreeSet, HashMap, hash_map::Entry};

use lodestate_model::{
    Key, ingress,
    json::{items, text},
};
use serde_json::Value;

use super::routes::taken_by;
use crate::{
    error::{Error, Result},
    evaluate::Wanted,
    kube::{Resource, Selection},
    owner,
    plan::{context::Context, operations::Plan},
};

/// A class, and a host with a path.
type Place = (String, String);

/// A refusal for each route whose Ingress would take a place that someone else's has.
pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let mut served = HashMap::new();
    let mut refusals = Vec::new();
    for decision in plan.objects.values().filter(|it| it.action.is_some()) {
        let wanted = &decision.wanted;
        let is_routes = wanted.body()["metadata"]["annotations"][ingress::ANNOTATION].is_string();
        if !is_routes || context.may_take(&wanted.instance) {
            continue;
        }
        let others = match served.entry(&wanted.key().target) {
            Entry::Occupied(listed) => listed.into_mut(),
            Entry::Vacant(unlisted) => unlisted.insert(served_by_others(context, wanted).await?),
        };
        let had = decision.live().map(places).unwrap_or_default();
        let all = places(wanted.body());
        let taken = all.difference(&had).find_map(|it| others.get_key_value(it));
        refusals.extend(taken.map(|((_, place), other)| taken_by(context, wanted, place, other)));
    }
    Ok(refusals)
}

/// As far as the user may list them.
async fn served_by_others(context: &Context, beside: &Wanted) -> Result<HashMap<Place, String>> {
    let cluster = context.observed.cluster(beside.target()).await?;
    let resource = Resource::builtin("networking.k8s.io/v1", "Ingress");
    let mut served = HashMap::new();
    for namespace in ["", &beside.key().namespace] {
        let listed = match cluster.list(&resource, &Selection::within(namespace)).await {
            Err(error) if error.is_forbidden() => continue,
            listed => listed?,
        };
        for live in listed {
            let key = Key::of(&beside.key().target, &live);
            if owner::project_of(&live) != Some(context.owner.name())
                && context.desired.owner(&key).is_none()
            {
                served.extend(
                    places(&live)
                        .into_iter()
                        .map(|place| (place, key.to_string())),
                );
            }
        }
        break;
    }
    Ok(served)
}

fn places(ingress: &Value) -> BTreeSet<Place> {
    let by_annotation = &ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"];
    let class = ingress["spec"]["ingressClassName"]
        .as_str()
        .unwrap_or(text(by_annotation));
    let mut places = BTreeSet::new();
    for rule in items(&ingress["spec"]["rules"]) {
        for path in items(&rule["http"]["paths"]) {
            let exact = if path["pathType"] == "Exact" {
                " (Exact)"
            } else {
                ""
            };
            let place = format!(
                "{}/{}{exact}",
                text(&rule["host"]),
                text(&path["path"]).trim_matches('/')
            );
            places.insert((class.to_owned(), place));
        }
    }
    places
}
