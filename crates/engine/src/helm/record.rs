//! A render as it is kept in state, with what it was made from.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::try_join_all;
use lodestate_model::{
    Key,
    chart::{Release, Render},
    names,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    capabilities::Capabilities,
    derived::{self, Differences},
    files::ChartFiles,
    generated::Generated,
    leaves,
    lookup_proxy::{self, Lookups},
    output, random,
    template::Revision,
    template::Template,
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
    /// Where it has passwords and keys that the chart has made. None if that was not recorded.
    #[serde(default)]
    pub generated: Option<Vec<Generated>>,
    /// The texts in it that must not be shown: those, and what it has made of secrets.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hidden: BTreeSet<String>,
    /// What it, and the render before it, have made of credentials that are written out in
    /// the values. Those are no secrets of the project, and are masked in messages only.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub masked: BTreeSet<String>,
    /// How it comes out with decoys for the secrets in its values, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with_decoys: Option<Arc<Differences>>,
    #[serde(skip)]
    pub risks: RenderRisks,
}

/// What may speak against applying a render that has just been made.
#[derive(Clone, Default)]
pub(crate) struct RenderRisks {
    /// The places whose live password it replaces.
    pub(crate) lost_passwords: Vec<String>,
    /// The chart's parts that are empty.
    pub(crate) empty_parts: Vec<String>,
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
        let inputs = [
            json!(chart_digest),
            json!(cluster),
            json!(release),
            json!(namespace),
            values.clone(),
            json!(skip_crds),
        ];
        let vars = question.vars.iter().map(|var| json!(var));
        names::digest(&inputs.into_iter().chain(vars).collect())
    }

    pub(super) fn new(
        template: &Template<'_>,
        revision: Revision,
        release: Release,
        lookups: Lookups,
    ) -> Self {
        let Template {
            question,
            files,
            capabilities,
            ..
        } = template;
        Self {
            inputs: Self::inputs(question, &files.digest),
            capabilities: capabilities.digest(&output::definitions(&release.manifests), |_| true),
            relevant: relevant(question, files, capabilities, &release),
            lookups,
            revision,
            release,
            generated: Some(Vec::new()),
            hidden: BTreeSet::new(),
            masked: BTreeSet::new(),
            with_decoys: None,
            risks: RenderRisks::default(),
        }
    }

    /// The same render, now that it has been found to hold with other capabilities and `lookups`.
    pub(super) fn confirmed(&self, template: &Template<'_>, lookups: Lookups) -> Self {
        Self {
            generated: self.generated.clone(),
            hidden: self.hidden.clone(),
            masked: self.masked.clone(),
            with_decoys: self.with_decoys.clone(),
            risks: self.risks.clone(),
            ..Self::new(template, self.revision, self.release.clone(), lookups)
        }
    }

    /// Those `masked` texts that a diff against this render can show.
    pub(super) fn masked_in_release(&self) -> BTreeSet<String> {
        let shown = derived::shown(&self.release);
        let masked = self.masked.iter();
        masked.filter(|it| shown.contains(*it)).cloned().collect()
    }

    /// Every key of its Secrets.
    pub(super) fn secret_keys(&self) -> Vec<Generated> {
        let bodies = self.release.manifests.iter().map(|manifest| &manifest.body);
        let keys = |body: &Value| {
            let object = Key::of("", body);
            let paths = leaves::paths(body).into_iter();
            Vec::from_iter(paths.map(|path| Generated::at(object.clone(), path)))
        };
        bodies
            .filter(|body| leaves::is_secret(body))
            .flat_map(keys)
            .collect()
    }

    pub(super) fn content(&self, place: &Generated) -> Option<Vec<u8>> {
        let mut bodies = self.release.manifests.iter().map(|manifest| &manifest.body);
        leaves::read(
            bodies.find(|body| Key::of("", body) == place.object)?,
            &place.path,
        )
    }

    /// What the chart has made, or may have, each with its content.
    pub(super) fn passwords(&self) -> Vec<(Generated, Vec<u8>)> {
        let places = self.generated.clone().unwrap_or_else(|| self.secret_keys());
        let with_content = |place| self.content(&place).map(|content| (place, content));
        places.into_iter().filter_map(with_content).collect()
    }

    /// Whether its templates have read a Secret, as they do to keep a password.
    pub(super) fn reads_secrets(&self) -> bool {
        self.lookups.keys().any(|path| path.contains("/secrets"))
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
