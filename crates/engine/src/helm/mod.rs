//! Helm charts: fetching them, having `helm` render them, and not doing either when nothing has changed.

mod capabilities;
mod chance;
mod fetch;
mod files;
mod output;
mod program;
mod record;
mod render;
mod takeover;
mod template;
mod window;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use lodestate_model::chart::{Chart, Render};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use self::{
    capabilities::Capabilities,
    fetch::Remote,
    files::Files,
    program::{Helm, Program},
    record::Record,
    render::Past,
    template::{Revision, Template},
};
use crate::{
    Error, Result,
    kube::Cluster,
    memo::Memo,
    run::{Reach, Run},
};

/// What a run knows about its charts.
#[derive(Default)]
pub(crate) struct Charts {
    program: Program,
    /// By path, or by name and pin.
    files: Memo<String, Result<Arc<Files>>>,
    /// By cluster, as they were before the run wrote anything.
    capabilities: Memo<String, Result<Arc<Capabilities>>>,
    /// By the name of their stored value.
    releases: Mutex<HashMap<String, Known>>,
}

#[derive(Clone)]
struct Known {
    /// The index of its instance.
    instance: usize,
    /// The revision in state, if the release is installed.
    applied: Option<Revision>,
    /// The render in state.
    stored: Option<Arc<Record>>,
    /// That, or one that this run has made since.
    latest: Option<Arc<Record>>,
    /// The question that `latest` has been found to answer, and the answer.
    answered: Option<(String, Arc<Value>)>,
    /// Whether its instance is being applied, so that state is written anyway.
    applying: bool,
}

/// The name under which state keeps a release's render. It follows the release, not the instance's name.
pub(crate) fn stored_name(run: &Run, index: usize, question: &Render) -> String {
    match question.target.as_ref().filter(|_| question.installed) {
        Some(target) => format!("chart:{}/{}/{}", target.id, question.namespace, question.release),
        None => format!("chart:{}/{}", run.identity(index).original, question.release),
    }
}

impl Charts {
    /// Has an instance's lookups checked once more, now that others have written. False if it has none.
    pub(crate) fn look_again(&self, index: usize) -> bool {
        let mut any = false;
        for known in self.releases.lock().values_mut().filter(|known| known.instance == index) {
            if known.latest.as_ref().is_some_and(|latest| latest.looks_up()) {
                (known.answered, known.applying, any) = (None, true, true);
            }
        }
        any
    }

    /// Whether the release with this stored name was rendered as an upgrade.
    pub(crate) fn is_upgrade(&self, name: &str) -> bool {
        self.releases
            .lock()
            .get(name)
            .and_then(|known| known.latest.as_ref())
            .is_some_and(|latest| latest.revision.upgrade)
    }
}

/// The render that the instance with this index asks for; `None` if the run may not run `helm`.
pub(crate) async fn answer(run: &Arc<Run>, index: usize, question: &Value) -> Result<Option<Arc<Value>>> {
    let (id, question) = (lodestate_model::names::digest(question), Render::deserialize(question)?);
    question.chart.check().map_err(Error::new)?;
    let name = stored_name(run, index, &question);
    let mut known = known(run, index, &name, &question)?;
    if run.reach == Reach::Files {
        return Ok(None);
    }
    if let Some((_, answer)) = known.answered.take().filter(|(answered, _)| *answered == id) {
        return Ok(Some(answer));
    }
    let record = current(run, &question, &known).await?;
    let before = known.latest.replace(record.clone());
    // A render that merely saw other things and came out the same is not worth a write of its own.
    if known.applying || !before.is_some_and(|before| Arc::ptr_eq(&before, &record) || before.yields(&record))
    {
        let mut stored = serde_json::to_value(&*record)?;
        stored["release"]["warnings"] = Value::Array(Vec::new());
        run.values().lock().insert(name.clone(), Arc::new(stored));
    }
    let answer = Arc::new(serde_json::to_value(&record.release)?);
    known.answered = Some((id, answer.clone()));
    run.charts.releases.lock().insert(name, known);
    Ok(Some(answer))
}

fn known(run: &Run, index: usize, name: &str, question: &Render) -> Result<Known> {
    let mut releases = run.charts.releases.lock();
    match releases.get(name) {
        Some(known) if known.instance == index => return Ok(known.clone()),
        Some(other) => {
            let (other, Render { release, namespace, .. }) = (run.name(other.instance), question);
            return Err(Error::new(format!(
                "`{other}` is the release `{release}` in the namespace {namespace} too: give one of them another `releaseName`"
            )));
        }
        None => {}
    }
    let stored = run.values().lock().get(name).cloned();
    let latest = stored.map(|stored| Record::deserialize(&*stored)).transpose()?.map(Arc::new);
    let applied = latest
        .as_ref()
        .map(|latest| latest.revision)
        .filter(|revision| question.installed && is_installed(run, name, *revision));
    let latest = match latest {
        // What a removed release leaves is good for its secrets alone.
        Some(latest) if applied.is_none() && latest.revision.upgrade => {
            Some(Arc::new(Record::clone(&latest).retired()))
        }
        latest => latest,
    };
    let known =
        Known { instance: index, applied, stored: latest.clone(), latest, answered: None, applying: false };
    releases.insert(name.to_owned(), known.clone());
    Ok(known)
}

/// Whether a release has been applied in full, and not removed since.
fn is_installed(run: &Run, name: &str, revision: Revision) -> bool {
    let Ok(state) = run.state() else { return false };
    let inventory = state.inventory.lock();
    let holder =
        inventory.instances.iter().find(|(_, record)| record.values.iter().any(|value| value == name));
    holder.is_some_and(|(instance, record)| {
        (record.outputs.is_some() || revision.upgrade)
            && inventory
                .entries
                .values()
                .any(|entry| entry.kept.is_none() && entry.instances.contains(instance))
    })
}

/// The latest render if it still holds, else a new one.
async fn current(run: &Arc<Run>, question: &Render, known: &Known) -> Result<Arc<Record>> {
    let target = question.target.as_ref().filter(|_| run.reach == Reach::Clusters);
    let cluster = target.map(|target| run.cluster(target)).transpose()?;
    let mut capabilities = match &cluster {
        Some(cluster) => Capabilities::clone(&*capabilities(run, cluster).await?),
        None => Capabilities::default(),
    };
    capabilities.define(&question.defined);
    let viewer = match target {
        Some(target) => Some(run.api(target).await?),
        None => None,
    };
    let helm = Helm::new(&run.charts.program, run.downloads());
    let open = || files(run, &helm, &question.chart);

    let mut lookups_hold = false;
    if let Some(latest) = &known.latest {
        let digest = match pin(run, &question.chart) {
            Some((_, Some(pinned))) => pinned,
            _ => open().await?.digest.clone(),
        };
        lookups_hold = latest.inputs == Record::inputs(question, &digest)
            && match &viewer {
                Some(api) => latest.lookups_hold(api, &capabilities, &question.namespace).await?,
                None => true,
            };
        if lookups_hold
            && (latest.had(&capabilities) || latest.had_as_good(question, &*open().await?, &capabilities))
        {
            return Ok(latest.clone());
        }
    }
    // A plan's earlier passes knew less of the project, and nobody has seen what they rendered.
    let latest = if known.applying { &known.latest } else { &known.stored };
    lookups_hold &= latest.as_ref().map(Arc::as_ptr) == known.latest.as_ref().map(Arc::as_ptr);
    let files = open().await?;
    let template = Template {
        helm: &helm,
        question,
        files: &files,
        viewer: viewer.as_ref(),
        capabilities: &capabilities,
    };
    render::renew(
        &template,
        cluster.as_deref(),
        &Past { applied: known.applied, latest: latest.clone(), lookups_hold },
    )
    .await
}

async fn capabilities(run: &Run, cluster: &Cluster) -> Result<Arc<Capabilities>> {
    run.charts
        .capabilities
        .get(cluster.id.clone(), async { Capabilities::of(cluster).await.map(Arc::new) })
        .await
}

/// A remote chart's name in the lock file, and the digest that it must have.
fn pin(run: &Run, chart: &Chart) -> Option<(String, Option<String>)> {
    let id = run.masker.text(&Remote::of(chart)?.id());
    let pinned = chart.digest().or_else(|| run.lock.digest(&id).map(str::to_owned));
    if let Some(pinned) = &pinned {
        run.lock.pin_download(&id, pinned);
    }
    Some((id, pinned))
}

async fn files(run: &Run, helm: &Helm<'_>, chart: &Chart) -> Result<Arc<Files>> {
    let read = async {
        let files = match (Remote::of(chart), pin(run, chart)) {
            (Some(remote), Some((id, pinned))) => {
                let files = remote.fetch(helm, pinned.as_deref()).await?;
                run.lock.pin_download(&id, &files.digest);
                files
            }
            _ => {
                let (path, pin) = (PathBuf::from_iter(chart.path.iter().map(|path| &path.0)), chart.digest());
                tokio::task::spawn_blocking(move || Files::read(&path, pin.as_deref()))
                    .await
                    .map_err(Error::new)??
            }
        };
        Ok(Arc::new(files))
    };
    run.charts.files.get(serde_json::to_string(chart)?, read).await
}
