//! From a plan to its file, and from a file to a plan that keeps to it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    file::{Flags, SavedPlan},
    inputs::Inputs,
};
use crate::{
    apply::Prepared,
    code::Code,
    error::{Error, Result},
    plan::{approval::Approval, terms::Terms, vars},
    report::Action,
    session::{
        planning::{self, Planned},
        preparing::Approved,
        setup::Setup,
        source::Source,
    },
    state::{Section, ValueKey, stamp::stale},
};

/// More inputs that differ than this are not named.
const MOST_NAMED: usize = 10;

pub(in crate::session) fn save(planned: &Planned, setup: &Setup) -> Result<SavedPlan> {
    let Prepared { plan, context, .. } = &planned.prepared;
    let project = &planned.source.project;
    let salt = format!("{:032x}", fastrand::u128(..));
    let inputs = Inputs::of(planned, &salt)?;
    let mut terms = Terms::of(plan, inputs.digester);
    terms.provisional.extend(made_anew(&planned.prepared));
    let given = project
        .vars
        .iter()
        .filter_map(|(name, var)| Some((name.clone(), var.given.clone()?)));
    let (private, vars): (Vec<_>, _) = given.partition(|(name, value)| {
        vars::is_private(context, project, name, value) || setup.reporter.masker.finds(value)
    });
    for (name, _) in &private {
        setup.reporter.notice(format!(
            "`--var {name}` may be a credential, so the file lacks it: pass it to the apply too"
        ));
    }
    let file = project.file.strip_prefix(&project.current_dir);
    Ok(SavedPlan {
        project: project.id(),
        file: file.unwrap_or(&project.file).to_string_lossy().into_owned(),
        environment: project.environment.clone(),
        vars,
        private_vars: private.into_iter().map(|(name, _)| name).collect(),
        is_destroy: plan.scope.destroy,
        flags: Flags::of(&setup.options),
        state: planned.connected.stamp(&context.state),
        lineage: context.lineage.clone(),
        salt,
        inputs: inputs.digests,
        downloads: planned.connected.lock_file().downloads(),
        terms,
    })
}

/// The instances that follow from a value which the plan has made up, such as a password.
/// The file cannot hold that, so the apply makes another.
fn made_anew(Prepared { plan, context, .. }: &Prepared) -> Vec<String> {
    let desired = &context.desired;
    let is_new = |key: &ValueKey| {
        plan.values
            .get(key)
            .is_some_and(|it| it.action == Action::Store)
    };
    let uses_new = |index: &usize| {
        let mut secrets = desired.instances[*index].generated.iter();
        secrets.any(|name| is_new(&ValueKey::new(Section::Secrets, name)))
            || desired
                .result(*index)
                .is_some_and(|it| it.values.iter().any(is_new))
    };
    let users = (0..desired.instances.len()).filter(uses_new);
    let names = desired.order.with_later(users).into_iter();
    names
        .map(|index| desired.instances[index].name.clone())
        .collect()
}

/// Plans again. Fails unless that plan is the one that was `saved`, or does less.
pub(in crate::session) async fn plan(
    source: &Source,
    setup: &Setup,
    saved: &SavedPlan,
) -> Result<Planned> {
    let project = &source.project;
    if project.id() != saved.project {
        let message = format!(
            "the plan is for `{}`, and this is `{}`",
            saved.project,
            project.id()
        );
        return Err(Error::of(Code::InvalidPlan, message));
    }
    let is_missing = |name: &&String| project.vars.get(*name).is_none_or(|it| it.given.is_none());
    let missing = Vec::from_iter(
        saved
            .private_vars
            .iter()
            .filter(is_missing)
            .map(String::as_str),
    );
    if !missing.is_empty() {
        let message = format!(
            "the plan had `--var {}`, which may be a credential and so is not in its file. Pass it again",
            missing.join("`, `--var ")
        );
        return Err(Error::of(Code::VarOmitted, message));
    }
    let mut source = source.clone();
    source.expected = Some(saved.state.clone());
    let proposal = Approved {
        plan: Arc::default(),
        now: Timestamp::now(),
        lineage: saved.lineage.clone(),
        changed_cluster: None,
    };
    let planned = planning::make(source, setup, saved.is_destroy, Some(&proposal)).await?;

    let inputs = Inputs::of(&planned, &saved.salt)?;
    let mut differences = inputs.differences(&saved.inputs);
    for (name, digest) in planned.connected.lock_file().downloads() {
        let has_changed = saved
            .downloads
            .get(&name)
            .is_some_and(|before| *before != digest);
        differences.extend(has_changed.then(|| format!("{name} has changed")));
    }
    if !differences.is_empty() {
        differences.truncate(MOST_NAMED);
        return Err(stale(differences.join(", ")));
    }
    let mut terms = saved.terms.clone();
    terms.digester = inputs.digester;
    Approval(terms)
        .covers_plan(&planned.prepared.plan)
        .map_err(stale)?;
    Ok(planned)
}
