//! Refusing a run that would go wrong because it omits a `--var` of an earlier apply.

use std::sync::Arc;

use lodestate_model::{MASK, json::text};

use super::{
    open::{Connected, Setup},
    planning::{Approved, prepare},
    source::Source,
};
use crate::{
    apply::Prepared,
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kube::{Resource, Selection},
    plan::{approval, vars, view::Viewer},
    state::{KubernetesStore, Parts, Place, State, StateStore},
};

/// The refusal of a plan that changes something because the run omits a recorded var.
/// That is found out by planning with those vars too.
pub(super) async fn refusal(
    source: &Source,
    setup: &Setup,
    prepared: &Prepared,
) -> Result<Option<Error>> {
    let Prepared { plan, context, .. } = prepared;
    let project = &source.project;
    let state = &context.state;
    let mut omitted = vars::omitted(project, state);
    omitted.retain(|(name, _)| project.vars.contains_key(name));
    let forgotten = omitted
        .iter()
        .filter(|(name, _)| !project.vars[name].is_kept);
    let mut flags = Vec::from_iter(forgotten.map(|(name, value)| flag(state, name, value)));
    for renamed in vars::renamed(project, state) {
        let old = flag(state, &renamed.old, &renamed.value);
        flags.push(format!("{old} (now `{}`, it seems)", renamed.new));
        omitted.push((renamed.new, renamed.value));
    }
    let mut entries = state.inventory.entries.values();
    if flags.is_empty() || entries.all(|it| it.kept.is_some()) || !plan.has_changes() {
        return Ok(None);
    }
    let with_vars = async {
        let Some(source) = source.with_vars(omitted)? else {
            return Ok(None);
        };
        source.require_valid()?;
        let connected = Connected::new(&source, setup).await?;
        let state = connected.read_state(Parts::Whole).await?;
        let same_values = Approved::of(prepared);
        let other = prepare(&source, &connected, state, setup, false, Some(&same_values)).await?;
        Result::<_>::Ok(Some(other.plan))
    };
    let subject = match with_vars.await {
        Ok(None) => return Ok(None),
        Ok(Some(other)) => {
            let mut operations = plan.operations();
            let Some(excess) = operations.find(|it| !approval::is_within(&other, *it)) else {
                return Ok(None);
            };
            let viewer = Viewer {
                context,
                reporter: &setup.reporter,
            };
            format!("{} would change", viewer.change(excess, false).object)
        }
        Err(error) if error.code() == Code::Interrupted => return Err(error),
        Err(_) => "it cannot be told what would change".to_owned(),
    };
    let message = format!(
        "the project was applied with {}, and without that {subject}",
        flags.join(" ")
    );
    Ok(Some(Error::of(Code::VarOmitted, message).hint(Hint::Vars)))
}

/// For a run that finds no state at `place` and has no lock file to go by. Fails if the
/// project has state in another namespace, where a var that the run omits has put it.
pub(super) async fn require_no_state_elsewhere(source: &Source, place: &Place) -> Result<()> {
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

fn flag(state: &State, name: &str, value: &str) -> String {
    let is_private = state.vars().private.contains_key(name);
    format!("--var {name}={}", if is_private { MASK } else { value })
}
