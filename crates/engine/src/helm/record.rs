//! A render as it is kept in state, with what it was made from.

use futures::future::try_join_all;
use lodestate_model::{
    chart::{Release, Render},
    names,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    capabilities::Capabilities,
    chance,
    files::Files,
    output,
    template::Revision,
    window::{self, Lookups},
};
use crate::{Result, kube::Api};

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
}

impl Record {
    pub(super) fn inputs(question: &Render, chart_digest: &str) -> String {
        let Render { target, release, namespace, values, skip_crds, .. } = question;
        let cluster = target.as_ref().map(|target| &target.id);
        names::digest(&json!([chart_digest, cluster, release, namespace, values, skip_crds]))
    }

    pub(super) fn new(
        question: &Render,
        files: &Files,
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
        }
    }

    /// The same render, marked so that it holds for no inputs.
    pub(super) fn retired(self) -> Self {
        Self { inputs: String::new(), ..self }
    }

    /// Whether `other` is the same render of the same inputs, whatever each of them saw.
    pub(super) fn yields(&self, other: &Self) -> bool {
        (&self.inputs, self.revision, &self.release) == (&other.inputs, other.revision, &other.release)
    }

    pub(super) fn looks_up(&self) -> bool {
        !self.lookups.is_empty()
    }

    pub(super) fn had(&self, capabilities: &Capabilities) -> bool {
        self.capabilities == capabilities.digest(&output::definitions(&self.release.manifests), |_| true)
    }

    /// Whether the chart could not tell these capabilities from the ones that it had.
    pub(super) fn had_as_good(&self, question: &Render, files: &Files, capabilities: &Capabilities) -> bool {
        self.relevant == relevant(question, files, capabilities, &self.release)
    }

    /// Whether the chart would find what it found before.
    ///
    /// Its own objects come into being by its render, so they count only once someone has given them other data.
    pub(super) async fn lookups_hold(
        &self,
        api: &Api,
        capabilities: &Capabilities,
        namespace: &str,
    ) -> Result<bool> {
        let holds = async |path: &String, before: &Option<String>| {
            let found = window::read(api, path).await?;
            let mut bodies = self.release.manifests.iter().map(|manifest| &manifest.body);
            let own = bodies.find(|body| capabilities.path_of(body, namespace).as_ref() == Some(path));
            let as_rendered =
                own.is_some_and(|own| found.as_ref().is_none_or(|found| chance::holds(found, own)));
            let own_namespace = before.is_none() && *path == format!("/api/v1/namespaces/{namespace}");
            Result::<bool>::Ok(as_rendered || own_namespace || window::fingerprint(found.as_ref()) == *before)
        };
        let mut checks = Vec::new();
        for (path, before) in &self.lookups {
            checks.push(holds(path, before));
        }
        Ok(try_join_all(checks).await?.into_iter().all(|holds| holds))
    }
}

/// A chart can ask about a group only if it, or its values, spell the group's name.
fn relevant(question: &Render, files: &Files, capabilities: &Capabilities, release: &Release) -> String {
    let text = files.text() + &question.values.to_string();
    let asks = text.contains("APIVersions");
    capabilities.digest(&output::definitions(&release.manifests), |group| asks && text.contains(group))
}
