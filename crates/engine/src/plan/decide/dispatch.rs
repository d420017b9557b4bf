//! Reading a wanted object's live state, and passing it to the rules of its mode.

use std::sync::Arc;

use lodestate_model::{Mode, names};
use serde_json::Value;
use tracing::Instrument;

use super::{
    creation, external, owned, patch,
    resolved::{Phase, Resolved, unserved},
};
use crate::{
    error::Result,
    evaluate::Wanted,
    exposure,
    kinds::{self, Readiness},
    kube::with_warnings,
    object,
    plan::{
        context::{Context, Recorded},
        decision::{Basis, Decision, ObservedFacts, Writes},
        diff,
        listeners::Listeners,
        observed::Read,
    },
    report::Action,
};

/// Decides about `wanted`. In an apply it is read anew.
pub(crate) async fn decide(
    context: &Context,
    wanted: &Arc<Wanted>,
    recorded: &Recorded,
    phase: Phase,
) -> Result<Decision> {
    let decide = async {
        let mut decision = if wanted.target().is_cluster() {
            let (decision, warnings) =
                with_warnings(Box::pin(in_cluster(context, wanted, recorded, phase))).await;
            Decision {
                warnings,
                ..decision?
            }
        } else {
            external::decide(context, wanted, recorded, phase).await?
        };
        decision.has_placeholders |= context.observed.capabilities(wanted.target()).disposable;
        let paths = || {
            decision
                .fields
                .iter()
                .map(|field| field.path.as_str())
                .collect::<Vec<_>>()
        };
        tracing::debug!(action = ?decision.action, notes = ?decision.notes, fields = ?paths(), "decided");
        Result::<Decision>::Ok(decision)
    };
    let span = tracing::debug_span!("object", key = %wanted.key());
    decide
        .instrument(span)
        .await
        .map_err(|error| exposure::without_credentials(error, wanted.body()).about(wanted.key()))
}

async fn in_cluster(
    context: &Context,
    wanted: &Arc<Wanted>,
    recorded: &Recorded,
    phase: Phase,
) -> Result<Decision> {
    let key = wanted.key();
    let cluster = context.observed.cluster(wanted.target()).await?;
    let discovery = cluster.discovery();
    let api_version = wanted.object.api_version();
    let exact = discovery.exact(api_version, &key.kind);
    let is_coming = phase != Phase::Apply
        && context.desired.crd(key).is_some_and(|it| {
            kinds::is_crd(it.wanted.key())
                || discovery
                    .all()
                    .all(|served| served.api_version != api_version)
        });
    let unchecked = || {
        let verdict = creation::check_by_crd(&context.desired, wanted)
            .filter(|_| wanted.object.mode == Mode::Own);
        verdict
            .unwrap_or(Ok(()))
            .map(|()| Decision::unchecked(wanted))
    };
    // Under a version that the run is about to add, it is still the object that it was.
    let other = discovery
        .versions(&key.group, &key.kind)
        .next()
        .filter(|_| is_coming);
    let Some(resource) = exact.or(other).cloned() else {
        return if is_coming {
            unchecked()
        } else {
            Err(unserved(&discovery, wanted))
        };
    };
    let read = if phase == Phase::Apply {
        Read::Fresh
    } else {
        Read::Cached
    };
    let live = match cluster.get(&resource, key, read).await {
        // Whoever may not read a namespace may not create it either.
        Err(error) if error.is_forbidden() && wanted.object.mode == Mode::Ensure => {
            return Ok(unreadable(wanted, recorded));
        }
        live => live?,
    };
    if exact.is_none() && (live.is_none() || wanted.object.mode != Mode::Own) {
        return unchecked();
    }
    let resolved = Resolved {
        context,
        phase,
        wanted,
        recorded,
        cluster,
        resource,
    };
    let mut decision = match (wanted.object.mode, &live) {
        (Mode::Read | Mode::Patch, None) => Decision::unchecked(wanted),
        (Mode::Read, Some(live)) => Box::pin(required(&resolved, live)).await?,
        (Mode::Patch, Some(live)) if wanted.entry_id.is_for_listeners() => {
            for_listeners(&resolved, live)
        }
        (Mode::Patch, Some(live)) => Box::pin(patch::decide(&resolved, live)).await?,
        _ => owned::decide(&resolved, live.clone()).await?,
    };
    if let Some(live) = live.filter(|_| decision.action.is_some()) {
        decision.basis = Some(Basis {
            uid: object::uid(&live),
            digest: names::digest(&diff::essence(&live)),
            ours: context.owner.owns(&live, recorded.uid()),
        });
    }
    Ok(decision)
}

/// For an instance's use of a Gateway. The listeners of all instances are dry-run together,
/// by the guard of routes.
fn for_listeners(resolved: &Resolved<'_>, live: &Value) -> Decision {
    let wanted = resolved.wanted;
    let mut listeners = Listeners::planned(&resolved.context.owner, live);
    listeners.set(&wanted.entry_id, wanted.body());
    let Some(fields) = listeners.changes_for(&wanted.entry_id) else {
        return Decision::unchanged(wanted, ObservedFacts::of(wanted, live));
    };
    let note = fields
        .is_empty()
        .then(|| "it notes the instance's routes".to_owned());
    Decision {
        notes: note.into_iter().collect(),
        ..Decision::new(wanted, Action::Patch, Writes::None, fields)
    }
}

/// A denial does not say that an object has stopped being ours.
fn unreadable(wanted: &Arc<Wanted>, recorded: &Recorded) -> Decision {
    match &recorded.entry {
        Some(entry) => Decision::unchanged(
            wanted,
            ObservedFacts {
                uid: entry.uid.clone(),
                ready: true,
                ..ObservedFacts::default()
            },
        ),
        None => Decision::foreign(wanted, true),
    }
}

/// For an object that must merely exist.
async fn required(resolved: &Resolved<'_>, live: &Value) -> Result<Decision> {
    let Resolved {
        cluster,
        resource,
        wanted,
        ..
    } = resolved;
    // The cache is filled with the cluster's full rights, which reduced access must not borrow.
    if cluster.has_derived_credentials()
        && let Err(error) = cluster.get(resource, wanted.key(), Read::AsTarget).await
        && !resolved.may_pass_later(&error)
    {
        return Err(error.into());
    }
    Ok(Decision::foreign(
        wanted,
        wanted.assess(live) == Readiness::Ready,
    ))
}
