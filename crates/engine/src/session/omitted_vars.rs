//! Refusing a run that would go wrong because it omits a `--var` of an earlier apply.

use super::{
    open::Connected,
    preparing::{Approved, prepare},
    setup::Setup,
    source::Source,
};
use crate::{
    apply::Prepared,
    code::Code,
    error::{Error, Result},
    hint::Hint,
    plan::{
        approval::Approval,
        vars::{self, flag},
        view::Viewer,
    },
    state::Parts,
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
            let anyway = Approval::for_other_inputs(&other);
            let Some(excess) = operations.find(|it| anyway.covers(*it).is_err()) else {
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
