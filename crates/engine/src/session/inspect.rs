//! Commands that look at what has been applied.

use std::{collections::BTreeMap, sync::Arc};

use lodestate_model::{SecretText, project::SecretSource, unknown};
use serde_json::{Map, Value};

use super::{
    open::{Connected, Opened},
    setup::Setup,
    source::Source,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Evaluator, Keeping, Pass},
    monitor::{
        AppliedProject,
        exec::{self, ExecTarget},
    },
    plan::vars,
    ssh::Shell,
    state::{Parts, State},
    targets::Access,
};

fn evaluator(connected: &Connected, state: Arc<State>, parts: Parts) -> Result<Arc<Evaluator>> {
    let evaluator = connected
        .opened
        .evaluator(state, BTreeMap::new(), Keeping::AllOutputs)?;
    Ok(Arc::new(if parts == Parts::Whole {
        evaluator.with_generated_secrets()?
    } else {
        evaluator
    }))
}

/// State omits secrets, so showing them takes an evaluation of the project as it is now.
pub(super) async fn outputs(source: &Source, setup: &Setup) -> Result<Map<String, Value>> {
    let parts = if setup.options.show_secrets {
        Parts::Whole
    } else {
        Parts::Inventory
    };
    let (source, connected, state) = Connected::as_applied(source, setup, parts).await?;
    let mut outputs = Map::new();
    for (name, record) in &state.inventory.instances {
        if let Some(stored) = &record.outputs {
            outputs.insert(name.clone(), stored.masked()?);
        }
    }
    if setup.options.show_secrets {
        let evaluator = evaluator(&connected, state, parts)?;
        let applied = evaluator
            .instances
            .with_dependencies(|instance| outputs.contains_key(&instance.name));
        for (index, result) in Pass::run_all(&evaluator, &applied).await?.results() {
            outputs.insert(
                evaluator.instances[index].name.clone(),
                result.outputs.clone(),
            );
        }
    }
    Ok(source.project.outputs(outputs))
}

/// Reads the state, and connects to every cluster that answers.
pub(super) async fn applied(
    source: &Source,
    setup: &Setup,
) -> Result<(AppliedProject, Arc<Evaluator>)> {
    let mut source = source.clone();
    let (connected, state, unread_values) = loop {
        let connected = Connected::new(&source, setup).await?;
        let (state, unread) =
            AppliedProject::read_state(&*connected.store, &setup.reporter).await?;
        match source.with_vars(vars::omitted(&source.project, &state))? {
            Some(other) => source = other,
            None => break (connected, state, unread),
        }
    };
    source.mention_problems(&setup.reporter);
    let parts = if unread_values.is_some() {
        Parts::Inventory
    } else {
        Parts::Whole
    };
    let state = connected.accept(state)?;
    connected
        .require_right_place(&source, setup, &state)
        .await?;
    source.mention_environment(&setup.reporter);
    let evaluator = evaluator(&connected, state.clone(), parts)?;
    // One cluster or provider that fails must not hide the others.
    let (pass, _) = Pass::run(
        &evaluator,
        &evaluator.instances.with_dependencies(|it| it.connects),
    )
    .await?;
    let provided =
        Vec::from_iter(pass.results().flat_map(|(_, result)| &result.provided)).into_iter();
    let declared = source.project.secrets.iter();
    let missing_secrets = declared
        .filter(|(_, source)| !matches!(source, SecretSource::Generated(_)))
        .filter_map(|(name, _)| Some((name.clone(), evaluator.secrets.fault(name)?)));
    let applied = AppliedProject {
        unread_values,
        missing_secrets: missing_secrets.collect(),
        id: source.project.id(),
        instances: evaluator.instances.clone(),
        state,
        place: connected.place,
        store: connected.store,
        targets: evaluator.sources.targets.clone(),
        clusters: provided
            .clone()
            .filter(|it| it.is_cluster() && !evaluator.sources.targets.clusters.is_derived(it))
            .cloned()
            .collect(),
        providers: provided
            .filter(|target| !target.is_cluster())
            .cloned()
            .collect(),
        sites: evaluator.sources.sites.all(),
        reporter: setup.reporter.clone(),
    };
    Ok((applied, evaluator))
}

/// None unless the instance `name` gives a server. That takes no state, so it works while its cluster does not.
async fn shell(source: &Source, setup: &Setup, name: &str) -> Result<Option<Shell>> {
    let access = Access::for_run(&setup.options);
    let opened = Opened::new(source, setup, access).await?;
    let evaluator =
        Arc::new(opened.evaluator(Arc::default(), BTreeMap::new(), Keeping::AllOutputs)?);
    let instances = &evaluator.instances;
    let found = instances
        .index_of(name)
        .and_then(|index| Some((index, instances[index].server_output.as_ref()?)));
    let Some((index, output)) = found else {
        return Ok(None);
    };
    if !access.reaches_servers() {
        return Err(Error::of(Code::Usage, "a sandbox contacts no server"));
    }
    let pass = Pass::run_all(
        &evaluator,
        &instances.with_dependencies(|it| it.name == name),
    )
    .await?;
    let server = pass.result(index).map(|it| it.outputs[output].clone());
    let server = serde_json::from_value(server.unwrap_or_default())?;
    let (sites, lock) = (&opened.sources.sites, &opened.sources.lock);
    let connection = sites.log_in(&server, lock).await;
    let connection = connection.map_err(|error| error.about(format!("the server `{name}`")))?;
    if let Err(error) = lock.save_host_keys() {
        setup
            .reporter
            .notice(format!("`{name}` is not pinned: {error}"));
    }
    Ok(Some(Shell(connection)))
}

pub(super) async fn exec_target(source: &Source, setup: &Setup, name: &str) -> Result<ExecTarget> {
    if let Some(shell) = shell(source, setup, name).await? {
        return Ok(ExecTarget::Server(shell));
    }
    let (applied, evaluator) = applied(source, setup).await?;
    let instances = &evaluator.instances;
    let cluster = instances
        .index_of(name)
        .and_then(|index| Some((index, instances[index].cluster_output.as_ref()?)));
    let Some((index, output)) = cluster else {
        return exec::running_pods(&applied, name)
            .await
            .map(ExecTarget::Pods);
    };
    // Kubeconfigs are never stored, so the instance is evaluated.
    let pass = Pass::run_all(
        &evaluator,
        &instances.with_dependencies(|instance| instance.name == name),
    )
    .await?;
    let kubeconfig = pass
        .result(index)
        .and_then(|result| result.outputs[output]["kubeconfig"].as_str());
    match kubeconfig.filter(|text| !text.contains(unknown::TEXT)) {
        Some(text) => {
            let clusters = &evaluator.sources.targets.clusters;
            let own = serde_json::from_str(text).map(|it| clusters.tunnelled(&it).to_string());
            Ok(ExecTarget::Cluster(SecretText::new(
                own.as_deref().unwrap_or(text),
            )))
        }
        None => Err(Error::of(
            Code::UnknownValue,
            format!("`{name}` has no credentials yet; apply it first"),
        )),
    }
}
