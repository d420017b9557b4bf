//! From the history to the project that a rollback applies.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use futures::future::try_join_all;
use lodestate_model::project::LoadOptions;

use super::{irreversible, secrets::Secrets};
use crate::{
    code::Code,
    error::{Error, Result},
    inputs::{Bundle, InputFiles},
    options::Permit,
    plan::Rollback,
    report::Action,
    revision::Command,
    session::{
        history::OpenedHistory,
        recipe::Recipe,
        setup::Setup,
        source::{Loader, Replay, Source, loader},
    },
    state::history::{Head, rollback_target},
};

/// Where a rollback goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Back {
    /// To this revision.
    To(u64),
    /// To the last good revision before the current one.
    ToPrevious,
    /// To the last good revision, after a run that has failed. It has that run's revision, if any.
    FromFailure(Option<u64>),
}

/// The project of the revision that `back` leads to.
pub(in crate::session) async fn load(
    checkout: &Source,
    setup: &Setup,
    back: Back,
) -> Result<Source> {
    let past = OpenedHistory::read(checkout, setup).await?;
    let target = choose(&past, back)?;
    let mut later = past.heads();
    later.retain(|head| head.number() > target.number());

    let history = &past.history;
    let recipe_of = async |head: &Head| match &head.recipe {
        Some(blob) => history
            .unpack::<Recipe>(head.number(), blob)
            .await
            .map(Some),
        None => Ok(None),
    };
    let mut pieces = Vec::new();
    for piece in &target.files {
        pieces.push(history.unpack::<Bundle>(target.number(), piece));
    }
    let (own, pieces) = tokio::try_join!(recipe_of(target), try_join_all(pieces))?;
    let mut recipes = Vec::from_iter(own);
    let mut logs = Vec::new();
    for head in later {
        match tokio::try_join!(recipe_of(head), past.log(head)) {
            Ok((recipe, log)) => {
                recipes.extend(recipe);
                logs.push((&head.summary, log));
            }
            // It counts as one that is no longer kept, of which the plan warns.
            Err(error) if error.code() == Code::StateDamaged => {}
            Err(error) => return Err(error),
        }
    }

    let secrets = Secrets::of(&past, &recipes, &setup.sops).await;
    if setup.options.force != Permit::Everybody {
        secrets.refuse_outdated(&past)?;
    }
    let recipe = recipes.swap_remove(0);
    let mut rollback = Rollback {
        revision: target.number(),
        is_good: target.summary.is_good(),
        warnings: irreversible::warnings(&target.summary, &logs, history.last_number()),
        unproven: irreversible::unproven(&logs),
        ..Rollback::default()
    };
    rollback.warnings.extend(secrets.warnings(&past, target));
    let given = Some(checkout).filter(|_| !matches!(back, Back::FromFailure(_)));
    rollback
        .warnings
        .extend(var_warnings(given, &recipe, target.number()));
    let latest = past.heads().pop().map(|it| &it.summary);
    if back == Back::ToPrevious
        && latest.is_some_and(|it| it.is_good() && it.rolled_back_to == Some(target.number()))
    {
        let warning = "the last run has gone back to this revision already: to go further, name one from `lodestate history`";
        rollback.warnings.push(warning.to_owned());
    }
    for (_, log) in logs {
        // Nobody is there to permit what the failed run was permitted the other way round.
        let replaced = log
            .changes
            .into_iter()
            .filter(|it| it.action == Action::Replace);
        let replaced = replaced.filter(|_| matches!(back, Back::FromFailure(_)));
        rollback.replaceable.extend(replaced.map(|it| it.object));
        rollback.databases.extend(log.databases);
    }

    let project = &past.source.project;
    let options = LoadOptions {
        environment: project.environment.clone(),
        no_environment: project.environment.is_none(),
        vars: vars(&past, &recipe, target.number())?,
        current_dir: recipe.current_dir.into(),
        ..LoadOptions::default()
    };
    let file = PathBuf::from(recipe.file);
    let files = InputFiles::replaying(
        &file,
        pieces.into_iter().collect(),
        recipe.pins.clone(),
        past.source.folder(),
    );
    let replay = Replay {
        revision: target.summary.clone(),
        rollback: Arc::new(rollback),
        pins: recipe
            .pins
            .recognising(past.connected.lock_file().in_force()),
        outputs: recipe.outputs,
        successors: secrets.successors.clone(),
        state_connection: past.connected.opened.sources.state_connection.clone(),
        state_site: past.connected.opened.sources.sites.holder.clone(),
        checkout: project.clone(),
    };
    let as_it_was = loader(file, options, project.registry.clone());
    let with_secrets: Loader = Arc::new(move |files, recorded| {
        let mut loaded = as_it_was(files, recorded);
        loaded.project.iter_mut().for_each(|it| secrets.give_to(it));
        loaded
    });
    let mut source = Source::load(&with_secrets, files, Vec::new())?;
    source.replay = Some(Arc::new(replay));
    source.expected = Some(past.connected.stamp(&past.state));
    Ok(source)
}

fn choose(past: &OpenedHistory, back: Back) -> Result<&Head> {
    let heads = past.heads();
    let revisions = Vec::from_iter(heads.iter().map(|head| &head.summary));
    let project = past.source.project.id();
    let none = |message: String| Err(Error::of(Code::NoRevision, message));
    let current = past.history.last_number();
    let number = match back {
        Back::To(number) => Some(number),
        Back::FromFailure(Some(own)) if own != current => {
            return none(format!("another run has made revision {current} meanwhile"));
        }
        Back::FromFailure(None) if revisions.last().is_some_and(|it| it.is_good()) => {
            return none(format!(
                "the run has changed nothing, and `{project}` is still at revision {current}"
            ));
        }
        Back::ToPrevious | Back::FromFailure(_) => {
            rollback_target(&revisions, current).map(|it| it.revision)
        }
    };
    let Some(number) = number else {
        return none(match revisions.last() {
            None => {
                format!("`{project}` has no revision yet, so there is no good one to go back to")
            }
            Some(_) => {
                format!("`{project}` has no good revision before revision {current} to go back to")
            }
        });
    };
    let head = past.find(number)?;
    if head.summary.command == Command::Destroy || head.recipe.is_none() {
        return none(format!(
            "revision {number} is a destroy: choose another, or run `lodestate destroy`"
        ));
    }
    Ok(head)
}

/// The revision's vars, with today's values of those that are credentials.
fn vars(past: &OpenedHistory, recipe: &Recipe, number: u64) -> Result<Vec<(String, String)>> {
    let recorded = past.state.vars();
    let mut today = BTreeMap::from_iter(
        recorded
            .iter()
            .map(|(name, it)| (name.clone(), it.value.clone())),
    );
    today.extend(past.source.vars());
    let mut vars = recipe.vars.clone();
    for (name, was_given) in &recipe.credential_vars {
        match today.remove(name) {
            Some(value) => vars.push((name.clone(), value)),
            None if *was_given => {
                let message = format!(
                    "revision {number} had `--var {name}`, and the history keeps no credential. Pass it again"
                );
                return Err(Error::of(Code::VarOmitted, message));
            }
            None => {}
        }
    }
    Ok(vars)
}

/// `checkout` has the vars that were given to the rollback itself.
fn var_warnings(checkout: Option<&Source>, recipe: &Recipe, number: u64) -> Vec<String> {
    let credentials = recipe
        .credential_vars
        .iter()
        .filter(|(_, was_given)| **was_given);
    let kept = credentials.map(|(name, _)| {
        format!("`--var {name}` keeps today's value, since it may be a credential")
    });
    let given = checkout
        .into_iter()
        .flat_map(Source::vars)
        .filter(|it| !recipe.credential_vars.contains_key(&it.0) && !recipe.vars.contains(it));
    let unused = given.map(|(name, _)| {
        format!("`--var {name}` only helps to find the state: revision {number} has its own vars")
    });
    kept.chain(unused).collect()
}
