//! The writes behind each sort of step.

use lodestate_model::{Key, names};
use serde_json::{Value, json};

use super::wait::{self, Progress};
use crate::{
    Error,
    kinds::{self, text},
    kube::{Api, ApiError, Resource, Selection, Write, fields},
    owner::MANAGER,
    plan::{
        How, Known, Outlook, Step, Subject, adoption, owned,
        patch::{self, Rewrite},
        quirks::{self, Preparation},
    },
    run::Run,
    state::Slot,
};

/// A failed write.
pub(super) struct Setback {
    pub(super) error: Error,
    /// Whether deciding again may lead to a write that succeeds.
    pub(super) passing: bool,
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self { error, passing: false }
    }
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        let swapped = error.causes.iter().any(|(field, _)| field == "metadata.uid");
        // A new namespace gets its default account a moment later, and admission reads from caches.
        let early = matches!(error.code, 403 | 404)
            && (error.message.contains("not found") || error.message.contains("status unknown for quota"));
        Self { passing: error.is_conflict() || swapped || early, error: error.into() }
    }
}

type Result<T> = std::result::Result<T, Setback>;

/// Carries out `step`. `None` if the object that it needs does not exist.
pub(super) async fn perform(outlook: Outlook<'_>, step: &Step, progress: &Progress) -> Result<Option<Known>> {
    let (run, wanted, key) = (outlook.run, &step.wanted, step.wanted.key());
    let write = async {
        let subject = match &step.how {
            How::Nothing => return Ok(Some(step.known.clone())),
            How::Missing => return Ok(None),
            How::External { before, after } => {
                let target = &wanted.object.target;
                run.connections.fence.check()?;
                run.provider(&target.provider)?.write(target, key, before.as_ref(), Some(after)).await?;
                return Ok(Some(Known::external(wanted)));
            }
            _ => outlook.subject(wanted).await?.ok_or_else(|| Error::new("its kind is not served"))?,
        };
        let live = match &step.how {
            How::Update { live, body, preparations } => {
                update(&subject, live, body, preparations, progress).await?
            }
            How::Patch(rewrite) => {
                rewrite_patch(run, &subject.api, &subject.resource, &wanted.slot, rewrite).await?
            }
            How::Replace { live } => {
                // The old pods may hold volumes and ports that the new ones need.
                let propagation =
                    if kinds::pod_template_pointer(key).is_some() { "Foreground" } else { "Background" };
                delete(&subject, live, propagation, progress).await?;
                create(&subject, owned::creation(run, wanted)).await?
            }
            how => {
                if let How::Create { leaving: Some(leaving) } = how {
                    wait::until_gone(
                        &subject.cluster,
                        &subject.resource,
                        key,
                        false,
                        leaving.clone(),
                        progress,
                    )
                    .await?;
                }
                create(&subject, owned::creation(run, wanted)).await?
            }
        };
        run.saw(key, Some(&live));
        Ok(Some(Known::of(run, wanted, &live)))
    };
    write.await.map_err(|setback: Setback| Setback { error: setback.error.about(key), ..setback })
}

async fn create(subject: &Subject<'_>, body: Value) -> Result<Value> {
    Ok(subject.api.apply(&subject.resource, subject.wanted.key(), body, MANAGER, Write::Real).await?)
}

async fn delete(subject: &Subject<'_>, live: &Value, propagation: &str, progress: &Progress) -> Result<()> {
    let (key, same) = (subject.wanted.key(), json!({"uid": live["metadata"]["uid"]}));
    if let Some(leaving) = subject.api.delete(&subject.resource, key, same, propagation, Write::Real).await? {
        wait::until_gone(&subject.cluster, &subject.resource, key, false, leaving, progress).await?;
    }
    Ok(())
}

async fn update(
    subject: &Subject<'_>,
    live: &Value,
    body: &Value,
    preparations: &[Preparation],
    progress: &Progress,
) -> Result<Value> {
    let (api, resource, key) = (&subject.api, &subject.resource, subject.wanted.key());
    let mut body = body.clone();
    for preparation in preparations {
        let patch = match preparation {
            Preparation::Inherit => adoption::inheritance(live),
            Preparation::Strategy(field) => json!({
                "metadata": {"uid": live["metadata"]["uid"]},
                "spec": {*field: {"type": body["spec"][field]["type"], "rollingUpdate": null}},
            }),
            Preparation::Grow(sizes) => {
                grow_claims(api, key, sizes).await?;
                delete(subject, live, "Orphan", progress).await?;
                let reborn = api.put(resource, key, &preparation.successor(live, &body), Write::Real).await?;
                body["metadata"]["uid"] = reborn["metadata"]["uid"].clone();
                // Its creator would own every field, and no apply could ever drop one.
                json!({"metadata": {"managedFields": live["metadata"]["managedFields"]}})
            }
        };
        let mut prepared = api.merge(resource, key, &patch, MANAGER).await?;
        if let Preparation::Strategy(_) = preparation {
            // Left to the patch's own entry, the field could never be dropped by an apply.
            let ours = |manager: &str| manager == MANAGER;
            let handover = fields::reassignment(&prepared, ours, MANAGER, &fields::owned(&prepared, ours));
            prepared = api.merge(resource, key, &unversioned(handover), MANAGER).await?;
        }
        if let Some(version) = body.pointer_mut("/metadata/resourceVersion") {
            *version = prepared["metadata"]["resourceVersion"].clone();
        }
    }
    create(subject, body).await
}

/// For a write that follows one of our own, when the object's controller is sure to be updating its status.
fn unversioned(mut patch: Value) -> Value {
    patch["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("resourceVersion"));
    patch
}

/// A StatefulSet's claims are named `template-set-ordinal`.
async fn grow_claims(api: &Api, set: &Key, sizes: &[(String, Value)]) -> Result<()> {
    let resource = Resource::builtin("v1", "PersistentVolumeClaim");
    for claim in api.list(&resource, &Selection::within(&set.namespace)).await? {
        let name = text(&claim["metadata"]["name"]);
        let is_its = |template: &str| {
            name.strip_prefix(&format!("{template}-{}-", set.name))
                .is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        let now = quirks::bytes(&claim["spec"]["resources"]["requests"]["storage"]);
        if let Some((_, size)) =
            sizes.iter().find(|(template, size)| is_its(template) && quirks::bytes(size) > now)
        {
            let (key, patch) = (
                resource.key(&set.target, &set.namespace, name),
                json!({"spec": {"resources": {"requests": {"storage": size}}}}),
            );
            api.merge(&resource, &key, &patch, MANAGER)
                .await
                .map_err(|error| Error::from(error).about(format!("cannot grow {key}")))?;
        }
    }
    Ok(())
}

/// Writes a patch, or undoes it. Every part can be repeated after a kill.
pub(super) async fn rewrite_patch(
    run: &Run,
    api: &Api,
    resource: &Resource,
    slot: &Slot,
    rewrite: &Rewrite,
) -> Result<Value> {
    let (key, patcher) = (&slot.key, slot.patcher.as_deref().unwrap_or_default());
    let mut overwritten = patch::overwritten(run, slot);
    if rewrite.overwrites.iter().any(|(path, value)| overwritten.get(path) != value.as_ref()) {
        overwritten.retain(|path, _| !rewrite.overwrites.contains_key(path));
        overwritten.extend(
            rewrite.overwrites.iter().filter_map(|(path, value)| Some((path.clone(), value.clone()?))),
        );
        patch::store_overwritten(run, slot, overwritten.clone());
        run.state()?.save().await?;
    }
    let (mut body, mut version) = (rewrite.body.clone(), rewrite.version.clone());
    if let Some(mut bequest) = rewrite.bequest.clone() {
        let heir = format!("lodestate-left-{:.12}", names::digest(&json!([patcher, version])));
        bequest["metadata"]["uid"] = body["metadata"]["uid"].clone();
        bequest["metadata"]["resourceVersion"] = version;
        version =
            api.apply(resource, key, &bequest, &heir, Write::Real).await?["metadata"]["resourceVersion"]
                .take();
    }
    if rewrite.overwrites.values().any(Option::is_some) || !rewrite.restored.is_empty() {
        // A value that someone has just set would be lost for good.
        body["metadata"]["resourceVersion"] = version;
    }
    let mut live = api.apply(resource, key, &body, patcher, Write::Real).await?;
    // The restored fields are given up, so that their former manager meets no conflict.
    while !rewrite.restored.is_empty() {
        let mut held = fields::owned(&live, |manager| manager == patcher);
        held.retain(|path| rewrite.wants(path));
        let mut handover = fields::reassignment(&live, |manager| manager == patcher, patcher, &held);
        if !rewrite.returned.is_empty() {
            let ours = |manager: &str| manager == MANAGER;
            handover["apiVersion"] = live["apiVersion"].clone();
            handover = fields::reassignment(
                &handover,
                ours,
                MANAGER,
                &(&fields::owned(&live, ours) | &rewrite.returned),
            );
        }
        match api.merge(resource, key, &handover, patcher).await {
            Err(error) if error.is_conflict() => live = api.get(resource, key).await?.ok_or(error)?,
            answer => {
                live = answer?;
                break;
            }
        }
    }
    overwritten.retain(|path, _| !rewrite.restored.contains(path));
    patch::store_overwritten(run, slot, overwritten);
    Ok(live)
}
