//! What a rollback leaves as it is: Jobs, the versions of databases and CRDs, the sizes of
//! volumes, and credentials.

use std::sync::Arc;

use lodestate_model::{
    data::DELETION,
    json::{entries, items, text},
};
use serde_json::Value;

use super::{passwords, replace, resolved::Resolved};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    hint::Hint,
    kinds::{self, Lifetime, Readiness, assess, databases, pods, readiness::workloads},
    kube::{Resource, Selection},
    object,
    plan::{
        decision::{Decision, KubernetesWrite, ObservedFacts, Spared, Writes},
        observed::Read,
        rollback::Rollback,
    },
    report::Action,
};

/// The decision about an object that is left as a whole. `live` is the project's, if there is one.
pub(super) async fn object(
    resolved: &Resolved<'_>,
    live: Option<&Arc<Value>>,
) -> Result<Option<Decision>> {
    let Resolved {
        context, wanted, ..
    } = resolved;
    let Some(rollback) = context.sparing(&wanted.instance) else {
        return Ok(None);
    };
    if kinds::of(wanted.key()).lifetime == Lifetime::Job {
        return job(resolved, rollback, live).await;
    }
    let Some(live) = live else {
        return older_database_on_kept_volume(resolved, rollback).await;
    };
    let reason = match stored_version(wanted.body(), live).filter(|_| kinds::is_crd(wanted.key())) {
        Some(version) => Some(format!("objects may be stored in its version {version}")),
        None => upgraded_database(resolved, rollback, live).await?.map(|image| {
            format!("{image} has run on its volume, and an older version may not be able to read the data")
        }),
    };
    Ok(reason.map(|reason| {
        let facts = ObservedFacts {
            uid: object::uid(live),
            ready: assess(live, live) == Readiness::Ready,
            ..ObservedFacts::default()
        };
        let text = format!("{} stays as it is: {reason}", wanted.key());
        let mut decision = Decision::unchanged(wanted, facts);
        decision.spared.push(Spared {
            needs: pods::needs(wanted.key(), live),
            image: databases::images(wanted.key(), live)
                .next()
                .map(str::to_owned),
            ..Spared::new(text, true)
        });
        decision
    }))
}

/// Gives the fields of `body` that are left their live values.
pub(super) fn fields(resolved: &Resolved<'_>, live: &Value, body: &mut Value) -> Vec<Spared> {
    let Resolved {
        context, wanted, ..
    } = resolved;
    let key = wanted.key();
    let mut spared = Vec::new();
    if context.rollback.is_none() {
        return spared;
    }
    let is_grown = match kinds::of(key).size {
        Some(pointer) => {
            kinds::keep_growth(pointer, None, live, body);
            body.pointer(pointer) != wanted.body().pointer(pointer)
        }
        None => kinds::keep_grown_templates(live, body),
    };
    let size = || format!("{key} keeps its size: a volume cannot shrink");
    spared.extend(is_grown.then(|| Spared::new(size(), false)));
    let Some(rollback) = context.sparing(&wanted.instance) else {
        return spared;
    };
    if !rollback.unproven.contains(&wanted.instance) {
        let index = context.desired.instances.index_of(&wanted.instance);
        let result = index.and_then(|it| context.desired.result(it));
        let is_todays = |text: &str| result.is_some_and(|it| it.secrets.finds(text));
        let names = Vec::from_iter(passwords::keep(key, live, body, &is_todays)).join(", ");
        let text = format!("{key} keeps today's credentials in {names}");
        spared.extend((!names.is_empty()).then(|| Spared::new(text, true)));
    }
    if kinds::of(key).is_secret {
        let data = entries(&body["data"]);
        let older = data.filter(|(name, old)| live["data"].get(name).is_some_and(|it| it != *old));
        let names = Vec::from_iter(
            older
                .map(|(name, _)| name.as_str())
                .filter(|it| *it != DELETION),
        )
        .join(", ");
        let text = format!(
            "{key} gets back its earlier {names}: check that no retired credential is in that"
        );
        spared.extend((!names.is_empty()).then(|| Spared::new(text, false)));
    }
    spared
}

/// No Job is started. State then says that the revision's own has run, as it did back then.
async fn job(
    resolved: &Resolved<'_>,
    rollback: &Rollback,
    live: Option<&Arc<Value>>,
) -> Result<Option<Decision>> {
    let Resolved {
        wanted, recorded, ..
    } = resolved;
    let entry = recorded.entry.as_ref();
    let has_failed = live.is_some_and(|it| matches!(assess(it, it), Readiness::Failed(_)));
    let is_same = entry.is_some_and(|entry| wanted.is_done_in(entry));
    let done_digest = match rollback.is_good {
        true => Some(wanted.done_digest()),
        false => entry.and_then(|entry| entry.done_digest.clone()),
    };
    let facts = ObservedFacts {
        uid: live.and_then(|it| object::uid(it)),
        foreign: entry.is_none() && live.is_none() && !rollback.is_good,
        done_digest,
        ready: true,
        ..ObservedFacts::default()
    };
    let text = format!("{} is not run again", wanted.key());
    if let Some(live) = live.filter(|_| has_failed && rollback.is_good) {
        let replacement =
            replace::decide(resolved, live.clone(), Vec::new(), "it has failed").await?;
        if replacement.refusal.is_none() {
            let discarding = Decision {
                action: Some(Action::Delete),
                writes: Writes::Kubernetes(KubernetesWrite::Discard { live: live.clone() }),
                facts: ObservedFacts { uid: None, ..facts },
                ..replacement
            };
            return Ok(Some(sparing(discarding, text)));
        }
    }
    let decision = Decision::unchanged(wanted, facts);
    Ok(Some(if is_same && !has_failed {
        decision
    } else {
        sparing(decision, text)
    }))
}

fn sparing(mut decision: Decision, text: String) -> Decision {
    decision.spared.push(Spared::new(text, true));
    decision
}

/// A version that the `live` CRD has stored objects in, and that the `wanted` one lacks.
fn stored_version<'a>(wanted: &Value, live: &'a Value) -> Option<&'a str> {
    let versions = items(&wanted["spec"]["versions"]);
    let mut stored = items(&live["status"]["storedVersions"]).iter();
    stored
        .find(|name| versions.iter().all(|it| it["name"] != **name))
        .map(text)
}

/// The image of a database in `live` that would get an older one, unless it has never come up.
async fn upgraded_database<'a>(
    resolved: &Resolved<'_>,
    rollback: &Rollback,
    live: &'a Value,
) -> Result<Option<&'a str>> {
    let wanted = resolved.wanted;
    let key = wanted.key();
    let Some(image) = databases::images(key, live).find(|it| goes_down(it, wanted)) else {
        return Ok(None);
    };
    if rollback.images_of(key).any(|it| it == image) {
        return Ok(Some(image));
    }
    let selection = Selection {
        labels: pods::selector(live),
        ..Selection::within(&key.namespace)
    };
    let serves = |pod: &Value| {
        workloads::pod(pod) == Readiness::Ready
            && pods::containers(&pod["spec"]).any(|it| it["image"] == image)
    };
    match resolved
        .cluster
        .list(&Resource::builtin("v1", "Pod"), &selection)
        .await
    {
        Err(error) if error.is_forbidden() => Ok(Some(image)),
        listed => Ok(listed?.iter().any(serves).then_some(image)),
    }
}

/// The refusal to create a database on a volume that a newer version has written to.
async fn older_database_on_kept_volume(
    resolved: &Resolved<'_>,
    rollback: &Rollback,
) -> Result<Option<Decision>> {
    let wanted = resolved.wanted;
    let key = wanted.key();
    let mut newer = rollback.images_of(key);
    let Some(image) = newer.find(|it| goes_down(it, wanted)) else {
        return Ok(None);
    };
    for pvc in pods::pvcs(key, wanted.body()) {
        let pvcs = Resource::pvcs();
        if resolved
            .cluster
            .get(&pvcs, &pvc, Read::Cached)
            .await?
            .is_some()
        {
            let message = format!(
                "{key}: {image} has run on {pvc}, and an older version may not be able to read the data. \
                 Choose a revision that has that image"
            );
            let refusal = Error::of(Code::HoldsData, message);
            return Ok(Some(Decision {
                refusal: Some(refusal.hint(Hint::Force(Some(wanted.instance.clone())))),
                ..Decision::creation(wanted, None)
            }));
        }
    }
    Ok(None)
}

/// Whether `wanted` has databases, and none that is known to read what `image` has written.
fn goes_down(image: &str, wanted: &Wanted) -> bool {
    let older = Vec::from_iter(databases::images(wanted.key(), wanted.body()));
    !older.is_empty() && older.iter().all(|it| databases::is_downgrade(image, it))
}
