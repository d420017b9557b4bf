//! Noticing that a forgotten `--var` has sent a run to look for state in the wrong namespace.

use std::sync::Arc;

use lodestate_model::json::text;

use super::source::Source;
use crate::{
    code::Code,
    error::{Error, Result},
    kube::{Resource, Selection},
    plan::vars::{self, flag},
    state::{KubernetesStore, Parts, Place, StateStore},
};

/// For a run that finds no state at `place` and has no lock file to go by. Fails if the
/// project has state in another namespace, where a var that the run omits has put it.
pub(super) async fn refuse(source: &Source, place: &Place) -> Result<()> {
    let project = &source.project;
    if project.vars.values().all(|var| var.given.is_some()) {
        return Ok(());
    }
    let selection = Selection {
        labels: place.selector(),
        metadata_only: true,
        ..Selection::default()
    };
    let maps = Resource::builtin("v1", "ConfigMap");
    let documents = match place.cluster.api.list(&maps, &selection).await {
        Err(error) if error.is_forbidden() => return Ok(()),
        listed => listed?,
    };
    for document in documents {
        let namespace = text(&document["metadata"]["namespace"]);
        let other = Place::new(place.cluster.clone(), namespace, &place.project);
        let Ok(state) = KubernetesStore::new(Arc::new(other))
            .load(Parts::Inventory)
            .await
        else {
            continue;
        };
        let omitted = vars::omitted(project, &state);
        let flags = Vec::from_iter(omitted.iter().map(|(name, it)| flag(&state, name, it)));
        if let Ok(Some(then)) = source.with_vars(omitted)
            && then.project.state.namespace == namespace
            && namespace != place.namespace
        {
            let message = format!(
                "the project was applied with {}, which put its state in the namespace {namespace}, and it has none \
                 in {}",
                flags.join(" "),
                place.namespace
            );
            return Err(Error::of(Code::VarOmitted, message).advise(
                "Pass --var again. For a separate copy, pass it with the project's own value",
            ));
        }
    }
    Ok(())
}
