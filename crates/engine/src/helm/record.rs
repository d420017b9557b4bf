//! A render as it is kept in state, with what it was made from.

use futures::future::try_join_all;
use lodestate_model::{
    Key,
    chart::{Manifest, Release, Render},
    names,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    capabilities::Capabilities,
    files::ChartFiles,
    lookup_proxy::{self, Lookups},
    output, random,
    template::Revision,
};
use crate::{error::Result, kube::Api};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    /// A digest of the chart and of what the project gives it.
    pub inputs: String,
    /// A digest of the cluster's capabilities. While it holds, the chart need not even be opened.
    capabilities: String,
    /// A digest of those capabilities that the chart may ask about.
    relevant: String,
    lookups: Lookups,
    pub revision: Revision,
    pub release: Release,
    /// The Secrets that earlier renders had and this one lacks. Their passwords come back
    /// if they do, as when a database is switched off and on again while its volume
    /// stays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retired_secrets: Vec<Manifest>,
}

impl Record {
    pub(super) fn inputs(question: &Render, chart_digest: &str) -> String {
        let Render {
            target,
            release,
            namespace,
            values,
            skip_crds,
            ..
        } = question;
        let cluster = target.as_ref().map(|target| &target.id);
        names::digest(&json!([
            chart_digest,
            cluster,
            release,
            namespace,
            values,
            skip_crds
        ]))
    }

    pub(super) fn new(
        question: &Render,
        files: &ChartFiles,
        capabilities: &Capabilities,
        revision: Revision,
        (release, lookups): (Release, Lookups),
    ) -> Self {
        Self {
            inputs: Self::inputs(question, &files.digest),
            capabilities: capabilities.digest(&output::definitions(&release.manifests), |_| true),
            relevant: relevant(question, files, capabilities, &release),
            lookups,
            revision,
            release,
            retired_secrets: Vec::new(),
        }
    }

    /// The same render, as the successor of `earlier`.
    pub(super) fn following(mut self, earlier: Option<&Self>) -> Self {
        let key = |manifest: &Manifest| Key::of("", &manifest.body);
        let is_gone = |old: &&Manifest| {
            !self
                .release
                .manifests
                .iter()
                .any(|new| key(new) == key(old))
        };
        let had = earlier
            .iter()
            .flat_map(|it| it.release.manifests.iter().chain(&it.retired_secrets));
        self.retired_secrets = had
            .filter(|old| random::is_secret(&old.body))
            .filter(is_gone)
            .cloned()
            .collect();
        self
    }

    /// The same object as it was last rendered.
    pub(super) fn counterpart(&self, manifest: &Manifest) -> Option<&Value> {
        let key = Key::of("", &manifest.body);
        let retired = || {
            self.retired_secrets
                .iter()
                .map(|it| &it.body)
                .find(|body| Key::of("", body) == key)
        };
        random::counterpart(&self.release, manifest).or_else(retired)
    }

    /// The same render, marked so that it holds for no inputs.
    pub(super) fn outdated(self) -> Self {
        Self {
            inputs: String::new(),
            ..self
        }
    }

    /// Whether `other` is the same render of the same inputs, whatever each of them saw.
    pub(super) fn yields(&self, other: &Self) -> bool {
        (&self.inputs, self.revision, &self.release)
            == (&other.inputs, other.revision, &other.release)
    }

    /// Whether it may hold a password that the chart made at random.
    pub(super) fn has_secrets(&self) -> bool {
        self.release
            .manifests
            .iter()
            .chain(&self.retired_secrets)
            .any(|manifest| random::is_secret(&manifest.body))
    }

    pub(super) fn looks_up(&self) -> bool {
        !self.lookups.is_empty()
    }

    pub(super) fn had(&self, capabilities: &Capabilities) -> bool {
        self.capabilities
            == capabilities.digest(&output::definitions(&self.release.manifests), |_| true)
    }

    /// Whether the chart could not tell these capabilities from the ones that it had.
    pub(super) fn had_as_good(
        &self,
        question: &Render,
        files: &ChartFiles,
        capabilities: &Capabilities,
    ) -> bool {
        self.relevant == relevant(question, files, capabilities, &self.release)
    }

    /// Whether the chart would find what it found before.
    ///
    /// Its own objects come into being by its render, so they count only once someone has
    /// given them other data.
    pub(super) async fn lookups_hold(
        &self,
        api: &Api,
        capabilities: &Capabilities,
        namespace: &str,
    ) -> Result<bool> {
        let holds = async |path: &String, before: &Option<String>| {
            let found = api.get_path(path).await?;
            let mut bodies = self.release.manifests.iter().map(|manifest| &manifest.body);
            let own =
                bodies.find(|body| capabilities.path_of(body, namespace).as_ref() == Some(path));
            let as_rendered =
                own.is_some_and(|own| found.as_ref().is_none_or(|found| random::holds(found, own)));
            let own_namespace =
                before.is_none() && *path == format!("/api/v1/namespaces/{namespace}");
            Result::<bool>::Ok(
                as_rendered
                    || own_namespace
                    || lookup_proxy::fingerprint(found.as_ref()) == *before,
            )
        };
        let mut checks = Vec::new();
        for (path, before) in &self.lookups {
            checks.push(holds(path, before));
        }
        Ok(try_join_all(checks).await?.into_iter().all(|holds| holds))
    }
}

/// A chart can ask about a group only if it, or its values, spell the group's name.
fn relevant(
    question: &Render,
    files: &ChartFiles,
    capabilities: &Capabilities,
    release: &Release,
) -> String {
    let text = files.text() + &question.values.to_string();
    let asks = text.contains("APIVersions");
    capabilities.digest(&output::definitions(&release.manifests), |group| {
        asks && text.contains(group)
    })
}
