//! Whether a destroy resets a cluster's servers. All that the cluster holds would go with it.

use lodestate_model::json::text;

use super::storage;
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Instances,
    hint::Hint,
    kinds,
    kube::{Resource, Selection},
    kubeadm::{Role, Site},
    owner,
    plan::{
        context::Context,
        operations::Plan,
        steps::{Disks, Procedure, Step, Task},
    },
    report::Action,
    state,
};

/// Why the cluster stays, and the way on if a flag gives one.
type Reason = (String, Option<Hint>);

pub(super) async fn decide(
    procedure: &mut Procedure,
    context: &Context,
    plan: &Plan,
) -> Result<()> {
    let site = &procedure.site.clone();
    let erases = context.permits.delete_data.allows(&site.wanted.instance);
    // With no control plane there is no state to go by, but the workers may still have their data.
    if !site.exists() {
        reset_unseen(procedure, &context.desired.instances, erases);
        return Ok(());
    }
    let reason = match kept_by_project(site, context, plan) {
        None if site.inside.is_some() => kept_by_others(site, context, plan, erases).await?,
        reason => reason,
    };
    match reason {
        Some((why, hint)) => {
            storage::reclaim(procedure, context, plan);
            procedure.at_the_end([Step::of_cluster(site, Task::Keep(why, hint))]);
        }
        None => reset_all(procedure, erases),
    }
    Ok(())
}

/// For a cluster that cannot be asked what it holds, so that any instance may have something in it.
pub(super) fn reset_unseen(procedure: &mut Procedure, instances: &Instances, erases: bool) {
    reset_all(procedure, erases);
    let protected = instances.iter().find(|it| it.settings.protect);
    if let Some(instance) = protected.filter(|_| !procedure.after.is_empty()) {
        let message = format!(
            "`{}` is protected, and may be lost with the servers of `{}`, which cannot be asked: take `protect` off it first",
            instance.name, procedure.site.wanted.instance
        );
        procedure.after.clear();
        procedure.refusals.push(Error::of(Code::HoldsData, message));
    }
}

/// The masters go last, so the next destroy still finds the cluster if this one is cut off.
fn reset_all(procedure: &mut Procedure, erases: bool) {
    let site = &procedure.site.clone();
    let formers = site.formers.iter().flat_map(|it| &it.machine);
    let formers = formers.filter(|it| {
        site.machines
            .iter()
            .all(|listed| listed.address != it.address)
    });
    let marked = site
        .machines
        .iter()
        .chain(formers)
        .filter(|it| it.found.mark("owner").is_some());
    for role in [Role::Worker, Role::Master] {
        let reset = marked.clone().filter(|it| it.role == role).map(|machine| {
            let volumes = site.inside.iter().flat_map(|it| &it.volumes);
            let lost = volumes.filter(|it| erases && it.is_on(&machine.node) && it.claim.is_some());
            let task = Task::Reset {
                disks: if erases { Disks::Erase } else { Disks::Prune },
                lost: lost.cloned().collect(),
            };
            Step::on(site, machine, task)
        });
        procedure.at_the_end(Vec::from_iter(reset));
    }
}

fn kept_by_project(site: &Site, context: &Context, plan: &Plan) -> Option<Reason> {
    let name = &site.wanted.instance;
    let holds_state = context.state_namespace.target == site.id;
    let instances = &context.desired.instances;
    let record = context.state.inventory.instances.get(name);
    if instances.get(name).is_some_and(|it| it.settings.protect)
        || record.is_some_and(|it| it.protect == Some(true))
    {
        return Some((
            "it is protected: apply once without `protect`".to_owned(),
            None,
        ));
    }
    let mut removals = plan
        .removals
        .values()
        .filter(|it| holds_state || it.target.id == site.id);
    if let Some(kept) = removals.find(|it| it.action == Some(Action::Keep)) {
        return Some((format!("{} is kept", kept.entry_id.key), kept.hint.clone()));
    }
    if !holds_state {
        return None;
    }
    let mut values = plan.values.values();
    if let Some(kept) = values.find(|it| matches!(it.action, Action::Retire | Action::Keep)) {
        return Some((
            format!("it has the project's state, with the {}", kept.key),
            Some(Hint::DeleteData),
        ));
    }
    let other = context
        .state
        .inventory
        .instances
        .keys()
        .find(|it| !plan.scope.includes(it))?;
    Some((
        format!("it has the project's state, with `{other}`: destroy the whole project"),
        None,
    ))
}

async fn kept_by_others(
    site: &Site,
    context: &Context,
    plan: &Plan,
    erases: bool,
) -> Result<Option<Reason>> {
    let Some(target) = context.desired.targets.get(&site.id) else {
        return Ok(None);
    };
    let cluster = context.observed.cluster(target).await?;
    let list = async |resource: Resource, labels: &str| {
        let selection = Selection {
            labels: labels.to_owned(),
            metadata_only: true,
            ..Selection::default()
        };
        cluster.list(&resource, &selection).await
    };
    let own = owner::label(site.wanted.owner.split('/').next().unwrap_or_default());
    let states = list(Resource::builtin("v1", "ConfigMap"), state::LABEL).await?;
    let namespaces = list(Resource::namespaces(), "").await?;
    let with_state = states
        .iter()
        .map(|it| &it["metadata"]["labels"][state::LABEL]);
    let with_objects = namespaces
        .iter()
        .map(|it| &it["metadata"]["labels"][owner::LABEL]);
    if let Some(other) = with_state
        .chain(with_objects)
        .filter_map(|it| it.as_str())
        .find(|it| *it != own)
    {
        return Ok(Some((
            format!("the project `{other}` is in it: destroy that first"),
            None,
        )));
    }
    if erases {
        return Ok(None);
    }
    let data = |words: String| Ok(Some((words, Some(Hint::DeleteData))));
    let mut volumes = site.inside.iter().flat_map(|it| &it.volumes);
    if let Some(volume) =
        volumes.find(|it| it.claim.is_some() && !storage::loses_claim(site, plan, it))
    {
        return data(format!("it holds the data of {}", volume.title()));
    }
    for namespace in &namespaces {
        let key = Resource::namespaces().key(&site.id, "", text(&namespace["metadata"]["name"]));
        let is_kubernetes = kinds::is_permanent(&key) || key.name == "kube-node-lease";
        let labels = &namespace["metadata"]["labels"];
        if !is_kubernetes && labels[owner::LABEL].is_null() && labels[state::LABEL].is_null() {
            return data(format!("it holds {key}, which is not the project's"));
        }
    }
    for (api_version, kind) in [
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("batch/v1", "CronJob"),
        ("v1", "Pod"),
        ("v1", "Secret"),
    ] {
        let all = list(
            Resource::builtin(api_version, kind),
            &format!("!{}", owner::LABEL),
        )
        .await?;
        let is_foreign = |it: &&serde_json::Value| {
            it["metadata"]["namespace"] == "default" && it["metadata"]["ownerReferences"].is_null()
        };
        if let Some(object) = all.iter().find(is_foreign) {
            return data(format!(
                "it holds {kind} default/{}, which is not the project's",
                text(&object["metadata"]["name"])
            ));
        }
    }
    Ok(None)
}
