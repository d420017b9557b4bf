//! Commands that evaluate a project with no cluster and no state.

use std::{collections::BTreeMap, sync::Arc};

use lodestate_model::unknown;
use tracing::Instrument;

use super::{open::Opened, setup::Setup, snapshot, source::Source};
use crate::{
    error::Result,
    evaluate::{Desired, Keeping, Pass, Wanted},
    kinds,
    options::Permits,
    plan::{Scope, diff},
    report::Rendered,
    state::State,
    targets::Access,
};

async fn evaluate(source: &Source, setup: &Setup, access: Access) -> Result<(Arc<Pass>, Desired)> {
    source.require_valid()?;
    let opened = Opened::new(source, setup, access).await?;
    let evaluator =
        Arc::new(opened.evaluator(Arc::default(), BTreeMap::new(), Keeping::UsedOutputs)?);
    let targets = &setup.options.targets;
    let scope = Scope::new(
        &evaluator.instances,
        &State::default(),
        targets,
        &Permits::default(),
        false,
    )?;
    let span = tracing::debug_span!("step", name = "evaluate");
    let pass = Pass::run_all(&evaluator, &scope.selected)
        .instrument(span)
        .await?;
    pass.desired().map(|desired| (pass, desired))
}

/// Freeing a large project takes a noticeable part of the run, and the caller need not wait for it.
fn free_in_background(pass: Arc<Pass>, desired: Desired) {
    tokio::task::spawn_blocking(move || drop((pass, desired)));
}

/// Returns the warnings.
pub(super) async fn validate(source: &Source, setup: &Setup) -> Result<Vec<String>> {
    let (pass, desired) = evaluate(source, setup, Access::Files).await?;
    let mut warnings = Vec::new();
    for (index, result) in desired.results() {
        let name = &desired.instances[index].name;
        warnings.extend(
            result
                .warnings
                .iter()
                .map(|warning| setup.reporter.mask(&format!("{name}: {warning}"))),
        );
    }
    free_in_background(pass, desired);
    Ok(warnings)
}

pub(super) async fn render(source: &Source, setup: &Setup) -> Result<Vec<Rendered>> {
    let (pass, desired) = evaluate(source, setup, Access::Downloads).await?;
    let hooks = desired
        .results()
        .flat_map(|(_, result)| result.hooks.iter().chain(&result.migrations));
    let mut wanted: Vec<_> = desired
        .objects
        .values()
        .map(|declared| &declared.wanted)
        .chain(hooks)
        .collect();
    // Namespaces and CRDs come first, so that kubectl could apply the result.
    wanted.sort_by_cached_key(|it| {
        (
            !kinds::of(it.key()).is_container(),
            desired.instances.index_of(&it.instance),
        )
    });
    let render = |wanted: &Arc<Wanted>| {
        let mut manifest = wanted.body().clone();
        let index = desired.instances.index_of(&wanted.instance);
        let secrets = &pass.evaluator.secrets;
        if setup.reporter.show_secrets {
            secrets.mocks.json(&mut manifest);
        } else if let Some(result) = index.and_then(|index| desired.result(index)) {
            let is_for_snapshot = setup.options.is_for_snapshot;
            if is_for_snapshot {
                snapshot::name_secrets(&mut manifest, secrets);
            }
            result.provenance(wanted).mask(&mut manifest);
            if kinds::of(wanted.key()).is_secret
                && let Some(data) = manifest.get_mut("data")
            {
                // A short value from SOPS is in no scope, and could be guessed from its digest.
                match is_for_snapshot && setup.sops.is_unused() {
                    true => {
                        *data = snapshot::digests(&wanted.body()["data"], secrets, &result.secrets)
                    }
                    false => diff::hide(data),
                }
            }
        }
        if wanted.pending {
            unknown::mark(&mut manifest);
        }
        Rendered {
            instance: wanted.instance.clone(),
            mode: wanted.object.mode,
            manifest,
        }
    };
    let rendered = wanted.into_iter().map(render).collect();
    free_in_background(pass, desired);
    Ok(rendered)
}
