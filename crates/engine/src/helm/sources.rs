//! From a chart's name to its files, read or fetched once in a run, and pinned.

use std::{path::PathBuf, sync::Arc};

use lodestate_download::Progress;
use lodestate_model::{
    SecretScope,
    chart::{Chart, is_exact},
};

use super::{
    fetch::Remote,
    files::ChartFiles,
    program::{Helm, Program},
};
use crate::{
    error::{Error, Result},
    inputs::{InputFiles, LockFile},
    memo::Memo,
};

pub(crate) struct ChartSources {
    inputs: Arc<InputFiles>,
    lock: Arc<LockFile>,
    progress: Progress,
    program: Program,
    /// By path, or by name and pin.
    opened: Memo<String, Result<Arc<ChartFiles>>>,
}

impl ChartSources {
    pub(crate) fn new(inputs: Arc<InputFiles>, lock: Arc<LockFile>, progress: Progress) -> Self {
        Self {
            inputs,
            lock,
            progress,
            program: Program::default(),
            opened: Memo::default(),
        }
    }

    pub(super) fn helm(&self) -> Helm<'_> {
        Helm::new(&self.program, self.progress.clone())
    }

    /// The chart's digest. One that is pinned is not opened for this.
    pub(super) async fn digest(&self, chart: &Chart, secrets: &SecretScope) -> Result<String> {
        match self.pin(chart, secrets) {
            Some((_, Some(pinned))) => Ok(pinned),
            _ => Ok(self.open(chart, secrets).await?.digest.clone()),
        }
    }

    pub(super) async fn open(
        &self,
        chart: &Chart,
        secrets: &SecretScope,
    ) -> Result<Arc<ChartFiles>> {
        let read = async {
            if let Some((remote, (id, pinned))) = Remote::of(chart).zip(self.pin(chart, secrets)) {
                // A range is held by a second pin, of the version that it has led to.
                let prefix = secrets.text(&remote.at("").id());
                let held = pinned
                    .as_ref()
                    .and_then(|pin| self.lock.version_of(&prefix, pin));
                let exact = held.map_or(remote, |version| remote.at(version));
                let files = exact.fetch(&self.helm(), pinned.as_deref()).await?;
                self.lock.pin_download(&id, &files.digest);
                let version = files
                    .field("version")
                    .filter(|_| !chart.version.as_deref().is_some_and(is_exact));
                if let Some(version) = version {
                    self.lock
                        .pin_download(&format!("{prefix}{version}"), &files.digest);
                }
                return Ok(Arc::new(files));
            }
            let path = PathBuf::from_iter(chart.path.iter().map(|path| &path.0));
            let pin = chart.digest();
            let inputs = self.inputs.clone();
            let read = tokio::task::spawn_blocking(move || {
                ChartFiles::read(&path, pin.as_deref(), &inputs)
            });
            read.await.map_err(Error::new)?.map(Arc::new)
        };
        self.opened.get(serde_json::to_string(chart)?, read).await
    }

    /// A remote chart's name in the lock file, and the digest that it must have.
    fn pin(&self, chart: &Chart, secrets: &SecretScope) -> Option<(String, Option<String>)> {
        let id = secrets.text(&Remote::of(chart)?.id());
        let pinned = chart
            .digest()
            .or_else(|| self.lock.digest(&id).map(str::to_owned));
        if let Some(pinned) = &pinned {
            self.lock.pin_download(&id, pinned);
        }
        Some((id, pinned))
    }
}
