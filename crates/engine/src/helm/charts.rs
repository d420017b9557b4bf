//! The render cache: a chart is rendered only if what it is made from has changed.
//!
//! State keeps each release's last render, with digests of the chart and its values, of
//! the cluster's capabilities, and of each object that a template looked up. Take a chart
//! that was installed with a random password:
//!
//! 1. Nothing has changed. The stored render is the answer, and `helm` does not run.
//! 2. An object that it looks up has changed. It is rendered again as the same revision, and if the result
//!    differs only by randomness, the stored render stands.
//! 3. A value has changed. It is rendered twice as the next revision. What differs between the two is
//!    random, and keeps the value that it has in the cluster.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use lodestate_model::{Identity, chart::Render, names};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{
    capabilities::Capabilities,
    derived,
    derived::Differences,
    record::{Record, RenderRisks},
    render::{self, ReleaseHistory, Secrecy},
    sources::ChartSources,
    template::{Revision, Template},
};
use crate::{
    code::Code,
    error::{Error, Result},
    state::{Drafts, Section, StoredValue, ValueKey},
    targets::Targets,
};

/// What a run knows about its charts.
pub(crate) struct Charts {
    sources: ChartSources,
    targets: Arc<Targets>,
    drafts: Arc<Drafts>,
    /// By cluster, as they were before the run wrote anything.
    releases: Mutex<HashMap<ValueKey, Cached>>,
}

/// The answer to a [`Render`].
#[derive(Clone)]
pub(crate) struct Rendering {
    /// The release, as JSON.
    pub(crate) answer: Arc<Value>,
    /// Where state keeps it.
    pub(crate) key: ValueKey,
    /// Whether it is an upgrade rather than an install.
    pub(crate) upgrade: bool,
    /// Whether its templates read the cluster.
    pub(crate) looks_up: bool,
    /// The texts in it that must not be shown.
    pub(crate) hidden: BTreeSet<String>,
    pub(crate) risks: RenderRisks,
    with_decoys: Option<Arc<Differences>>,
}

impl Rendering {
    /// The answer as it is with decoys for the secrets in the chart's values, if that is known.
    pub(crate) fn with_decoys(&self) -> Option<Value> {
        let mut answer = Value::clone(&self.answer);
        for (pointer, value) in self.with_decoys.as_deref()? {
            *answer.pointer_mut(pointer)? = value.clone();
        }
        Some(answer)
    }
}

#[derive(Clone)]
struct Cached {
    instance: String,
    /// The revision in state, if the release is installed.
    applied: Option<Revision>,
    /// The render that an approved plan has proposed, or else the one in state.
    base: Option<Arc<Record>>,
    /// That, or one that this run has made since.
    latest: Option<Arc<Record>>,
    /// Whether `latest` was made from an unknown value, and so must not be stored: a
    /// random key, such as a certificate for an address, is kept from one render to the
    /// next with the placeholder in it.
    is_provisional: bool,
    /// The digest of the question that `latest` has been found to answer, and the answer.
    answered: Option<(String, Rendering)>,
    /// Whether its instance is being applied, so that state is written anyway.
    applying: bool,
}

impl Charts {
    pub(crate) fn new(sources: ChartSources, targets: Arc<Targets>, drafts: Arc<Drafts>) -> Self {
        Self {
            sources,
            targets,
            drafts,
            releases: Mutex::default(),
        }
    }

    /// Has an instance's lookups checked once more, now that others have written.
    pub(crate) fn look_again(&self, instance: &str) {
        for cached in self
            .releases
            .lock()
            .values_mut()
            .filter(|cached| cached.instance == instance)
        {
            if cached
                .latest
                .as_ref()
                .is_some_and(|latest| latest.looks_up())
            {
                cached.answered = None;
                cached.applying = true;
            }
        }
    }

    /// The render that an instance asks for; `None` if the run may not run `helm`. The
    /// question `is_provisional` if it holds an unknown value.
    pub(crate) async fn render(
        &self,
        asker: &Identity,
        question: &Value,
        secrecy: &Secrecy<'_>,
        is_provisional: bool,
    ) -> Result<Option<Rendering>> {
        let digest = format!("{}:{is_provisional}", names::digest(question));
        let question = Render::deserialize(question)?;
        question.chart.check().map_err(Error::new)?;
        let key = stored_key(asker, &question);
        let mut cached = self.cached(&asker.instance, &key, &question)?;
        if !self.targets.access.may_download() {
            if question.chart.path.is_some() && !is_provisional {
                self.sources
                    .open(&question.chart, secrecy.secrets)
                    .await
                    .map_err(|it| it.or_code(Code::Chart))?;
            }
            return Ok(None);
        }
        if let Some((_, rendering)) = cached
            .answered
            .take()
            .filter(|(answered, _)| *answered == digest)
        {
            return Ok(Some(rendering));
        }
        let current = self.current(&question, &key, &cached, secrecy).await;
        let record = current.map_err(|error| error.or_code(Code::Chart))?;
        for text in &record.masked {
            self.targets.masker.add(text);
        }
        let before = cached.latest.replace(record.clone());
        // A render that merely saw other things and came out the same is not worth a
        // write of its own.
        let is_same =
            before.is_some_and(|before| Arc::ptr_eq(&before, &record) || before.yields(&record));
        // What goes to a cluster that is thrown away is applied with its placeholders.
        let is_provisional = is_provisional && !self.targets.access.clusters().disposable;
        let was_provisional = std::mem::replace(&mut cached.is_provisional, is_provisional);
        if is_provisional {
            self.drafts.discard(&key);
        } else if cached.applying || was_provisional || !is_same {
            let mut stored = serde_json::to_value(&*record)?;
            stored["release"]["warnings"] = Value::Array(Vec::new());
            self.drafts.set(
                key.clone(),
                StoredValue::new(stored, record.passwords().is_empty()),
            );
        }
        let rendering = Rendering {
            answer: Arc::new(serde_json::to_value(&record.release)?),
            key: key.clone(),
            upgrade: record.revision.upgrade,
            looks_up: record.looks_up(),
            hidden: record.hidden.clone(),
            risks: record.risks.clone(),
            with_decoys: record.with_decoys.clone(),
        };
        cached.answered = Some((digest, rendering.clone()));
        self.releases.lock().insert(key, cached);
        Ok(Some(rendering))
    }

    fn cached(&self, instance: &str, key: &ValueKey, question: &Render) -> Result<Cached> {
        let mut releases = self.releases.lock();
        if let Some(cached) = releases.get(key) {
            if cached.instance == instance {
                return Ok(cached.clone());
            }
            let Render {
                release, namespace, ..
            } = question;
            return Err(Error::new(format!(
                "`{}` is the release `{release}` in the namespace {namespace} too: give one of them another \
                 `releaseName`",
                cached.instance
            )));
        }
        let in_state = self.drafts.state.values.get(key);
        let stored = in_state
            .map(|stored| Record::deserialize(&*stored.value))
            .transpose()?;
        let installed = stored
            .as_ref()
            .filter(|stored| question.installed && self.is_installed(key, stored));
        let applied = installed.map(|stored| stored.revision);
        let stored = stored.map(|stored| {
            // What a removed release leaves is good for its secrets alone.
            let is_removed = applied.is_none() && stored.revision.upgrade;
            Arc::new(if is_removed {
                stored.outdated()
            } else {
                stored
            })
        });
        // An approved plan may have proposed a newer one.
        let is_new =
            |draft: &StoredValue| in_state.is_none_or(|it| !Arc::ptr_eq(&it.value, &draft.value));
        let proposed = self
            .drafts
            .get(key)
            .filter(is_new)
            .map(|draft| Record::deserialize(&*draft.value));
        let latest = proposed.transpose()?.map(Arc::new).or(stored);
        let instance = instance.to_owned();
        let cached = Cached {
            instance,
            applied,
            base: latest.clone(),
            latest,
            is_provisional: false,
            answered: None,
            applying: false,
        };
        releases.insert(key.clone(), cached.clone());
        Ok(cached)
    }

    /// Whether a release has been applied in full, and not removed since.
    fn is_installed(&self, key: &ValueKey, render: &Record) -> bool {
        let inventory = &self.drafts.state.inventory;
        let holder = inventory
            .instances
            .iter()
            .find(|(_, record)| record.values.contains(key));
        let Some((instance, record)) = holder else {
            return false;
        };
        let mut wanted = inventory
            .entries
            .values()
            .filter(|entry| entry.kept.is_none());
        (record.outputs.is_some() || render.revision.upgrade)
            && (render.release.manifests.is_empty()
                || wanted.any(|entry| entry.instances.contains(instance)))
    }

    /// The latest render if it still holds, else a new one.
    async fn current(
        &self,
        question: &Render,
        key: &ValueKey,
        cached: &Cached,
        secrecy: &Secrecy<'_>,
    ) -> Result<Arc<Record>> {
        let secrets = secrecy.secrets;
        let target = question
            .target
            .as_ref()
            .filter(|target| self.targets.access.of(target).reachable);
        let (cluster, viewer, mut capabilities) = match target {
            Some(target) => {
                let cluster = self.targets.clusters.get(target)?;
                let capabilities = Capabilities::of(&cluster);
                (
                    Some(cluster),
                    Some(self.targets.clusters.api(target).await?),
                    capabilities,
                )
            }
            None => (None, None, Capabilities::default()),
        };
        capabilities.define(&question.defined);
        let open = || self.sources.open(&question.chart, secrets);

        let mut is_same_input = false;
        let mut lookups_hold = false;
        if let Some(latest) = &cached.latest {
            let digest = self.sources.digest(&question.chart, secrets).await?;
            is_same_input = latest.inputs == Record::inputs(question, &digest);
            lookups_hold = is_same_input;
            if let Some(api) = viewer.as_ref().filter(|_| lookups_hold) {
                lookups_hold = latest
                    .lookups_hold(api, &capabilities, &question.namespace)
                    .await?;
            }
            if lookups_hold
                && (latest.had(&capabilities)
                    || latest.had_as_good(question, &*open().await?, &capabilities))
            {
                return Ok(latest.clone());
            }
        }
        // A plan's earlier passes knew less of the project, and nobody has seen what they rendered.
        let latest = if cached.applying && is_same_input {
            &cached.latest
        } else {
            &cached.base
        };
        lookups_hold &= latest.as_ref().map(Arc::as_ptr) == cached.latest.as_ref().map(Arc::as_ptr);
        let files = open().await?;
        let template = Template {
            helm: &self.sources.helm(),
            question,
            files: &files,
            viewer: viewer.as_ref(),
            capabilities: &capabilities,
            latest: latest.as_ref().map(|it| &it.release),
        };
        let past = ReleaseHistory {
            state: &self.drafts.state,
            key,
            applied: cached.applied,
            latest: latest.clone(),
            lookups_hold,
        };
        let renewed = render::renew(&template, cluster.as_deref(), &past, secrecy).await;
        renewed.map_err(|error| derived::mask_error(error, secrecy.secrets, &template.source()))
    }
}

/// An installed release is stored under its own name, and not under that of its instance.
fn stored_key(asker: &Identity, question: &Render) -> ValueKey {
    let name = match question.target.as_ref().filter(|_| question.installed) {
        Some(target) => format!("{}/{}/{}", target.id, question.namespace, question.release),
        None => format!("{}/{}", asker.original, question.release),
    };
    ValueKey::new(Section::Charts, name)
}
