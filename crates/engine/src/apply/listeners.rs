//! Writing a Gateway's listeners. Whoever has the turn writes what all have queued.

use std::{sync::Arc, time::Duration};

use lodestate_model::{Key, Target, listeners::Certificate};
use parking_lot::Mutex;
use serde_json::Value;

use super::{progress::Progress, recorder::Recorder, write::CATCH_UP};
use crate::{
    code::Code,
    error::{Error, Result},
    kube::{Api, Resource, Write},
    memo::Memo,
    plan::listeners::{Listeners, MANAGER},
    retry::Backoff,
    state::EntryId,
    targets::Targets,
};

/// How long a change waits for those of the instances that run beside its own.
const GATHER: Duration = Duration::from_millis(50);

/// The changes of one run to all Gateways.
#[derive(Default)]
pub(super) struct Queue {
    /// Each instance with its patch.
    unwritten: Mutex<Vec<(EntryId, Value)>>,
    turns: Memo<Key, Arc<tokio::sync::Mutex<()>>>,
}

/// One instance's change to one Gateway.
pub(super) struct Change<'a> {
    pub(super) recorder: &'a Recorder,
    pub(super) targets: &'a Targets,
    pub(super) target: &'a Target,
    pub(super) entry_id: &'a EntryId,
    pub(super) api_version: &'a str,
    /// Null if the instance has no more use for the Gateway.
    pub(super) patch: &'a Value,
    pub(super) progress: &'a Progress,
}

impl Change<'_> {
    /// Returns the Gateway with the change; none if it does not exist.
    pub(super) async fn write(&self, queue: &Queue) -> Result<Option<Arc<Value>>> {
        let Self {
            targets, entry_id, ..
        } = *self;
        let key = &entry_id.key;
        let cluster = targets.clusters.get(self.target)?;
        let Some(resource) = cluster.discovery().nearest(key, self.api_version)? else {
            return Ok(None);
        };
        let api = targets.clusters.api(self.target).await?;
        if let Some(live) = cluster.live(&resource, key).await? {
            self.await_certificates(&api, &live).await?;
        }
        let turn = queue.turns.get(key.clone(), async { Arc::default() }).await;
        let queue = &queue.unwritten;
        queue.lock().push((entry_id.clone(), self.patch.clone()));
        tokio::time::sleep(GATHER).await;
        let turn = turn.lock().await;
        let mut batch = Vec::from_iter(
            queue
                .lock()
                .iter()
                .filter(|(it, _)| it.key == *key)
                .cloned(),
        );
        if batch.iter().all(|(it, _)| it != entry_id) {
            drop(turn);
            return Ok(cluster.live(&resource, key).await?);
        }
        let mut written = self.write_all(&api, &resource, &batch).await;
        // Another instance's change may be at fault, which is for that one to find out.
        if written.is_err() && batch.len() > 1 {
            batch.retain(|(it, _)| it == entry_id);
            written = self.write_all(&api, &resource, &batch).await;
        }
        queue.lock().retain(|queued| !batch.contains(queued));
        let live = written.map_err(|error| error.about(key))?;
        cluster.saw(key, live.as_ref());
        Ok(live.map(Arc::new))
    }

    async fn write_all(
        &self,
        api: &Api,
        resource: &Resource,
        batch: &[(EntryId, Value)],
    ) -> Result<Option<Value>> {
        let recorder = self.recorder;
        let key = &self.entry_id.key;
        let mut backoff = Backoff::within(CATCH_UP);
        loop {
            let Some(live) = api.get(resource, key).await? else {
                return Ok(None);
            };
            let mut listeners = Listeners::of(&recorder.context.owner, &live);
            if !listeners.has_own() && batch.iter().all(|(_, patch)| patch.is_null()) {
                return Ok(Some(live));
            }
            for (entry_id, patch) in batch {
                let instance = recorder
                    .plan
                    .objects
                    .get(entry_id)
                    .map(|it| &it.wanted.instance);
                let may_share = instance.is_some_and(|it| recorder.context.may_take(it));
                if let Some((place, project)) = listeners.rival(patch).filter(|_| !may_share) {
                    return Err(Error::of(
                        Code::NotOwned,
                        format!("the project `{project}` has taken {place} since the plan"),
                    ));
                }
                listeners.set(entry_id, patch);
            }
            // The old listeners otherwise stay until their routes have gone.
            if listeners.is_crowded() {
                listeners.shrink_as_in(&recorder.plan, self.entry_id);
            }
            while let Some((listener, missing)) =
                self.missing_certificate(api, &listeners, false).await?
                && listeners.pass_over(&listener, &missing)
            {}
            match api
                .apply(resource, key, listeners.manifest(), MANAGER, Write::Real)
                .await
            {
                Err(error) if error.is_conflict() && backoff.wait().await => {}
                written => return Ok(Some(written?)),
            }
        }
    }

    /// A listener keeps the project's old certificate until the new one has been issued.
    async fn await_certificates(&self, api: &Api, live: &Value) -> Result<()> {
        let key = &self.entry_id.key;
        if self.progress.no_wait || !self.targets.access.of(self.target).has_nodes {
            return Ok(());
        }
        let mut listeners = Listeners::of(&self.recorder.context.owner, live);
        listeners.set(self.entry_id, self.patch);
        let mut backoff = Backoff::within(Duration::MAX);
        while let Some((_, (namespace, name))) =
            self.missing_certificate(api, &listeners, true).await?
        {
            self.progress.waiting(
                Some(key),
                format!("{key}: the certificate {namespace}/{name} is not issued yet"),
            );
            backoff.wait().await;
        }
        Ok(())
    }

    /// A listener that would get a certificate that is known not to exist: the project's
    /// `own`, or else another's.
    async fn missing_certificate(
        &self,
        api: &Api,
        listeners: &Listeners<'_>,
        own: bool,
    ) -> Result<Option<(String, Certificate)>> {
        let secrets = Resource::builtin("v1", "Secret");
        for (listener, certificate, is_own) in listeners.new_certificates() {
            let key = secrets.key(&self.entry_id.key.target, &certificate.0, &certificate.1);
            if is_own != own {
                continue;
            }
            match api.get(&secrets, &key).await {
                Ok(None) => return Ok(Some((listener, certificate))),
                Err(error) if !error.is_forbidden() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(None)
    }
}
