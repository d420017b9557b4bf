//! One run of `helm template`.

use std::{fmt::Write, fs, io, path::Path, sync::Arc};

use lodestate_model::chart::{Release, Render};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;

use super::{
    capabilities::Capabilities,
    files::ChartFiles,
    lookup_proxy::{LookupProxy, Lookups, Own},
    output::{self, NOTES},
    program::{Helm, run},
    vars,
};
use crate::{
    error::{Error, Result},
    kube::Api,
    private_folder::PrivateFolder,
};

/// Where a render stands in the life of its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Revision {
    pub number: u64,
    pub upgrade: bool,
}

impl Revision {
    pub(super) const INSTALL: Self = Self {
        number: 1,
        upgrade: false,
    };
}

/// Everything that a render is made from.
#[derive(Clone, Copy)]
pub(super) struct Template<'a> {
    pub helm: &'a Helm<'a>,
    pub question: &'a Render,
    pub files: &'a ChartFiles,
    /// Whose rights `lookup` has; none with no cluster.
    pub viewer: Option<&'a Arc<Api>>,
    pub capabilities: &'a Capabilities,
    /// Its last render, whose objects are the release's own.
    pub latest: Option<&'a Release>,
}

impl Template<'_> {
    /// Renders the chart as `helm install` would: once the CRDs in its `crds/` are there.
    pub(super) async fn render(&self, revision: Revision) -> Result<(Release, Lookups)> {
        let crds = if self.question.skip_crds {
            Vec::new()
        } else {
            output::crds(self.files)?
        };
        let mut capabilities = self.capabilities.clone();
        capabilities.define(&output::definitions(&crds));
        loop {
            let (text, lookups) = match self.run(revision, &capabilities).await {
                Ok(rendered) => rendered,
                // Whether the project defines these kinds is for the plan to say.
                Err(error) if promise_unknown_kinds(&error.to_string(), &mut capabilities) => {
                    continue;
                }
                Err(error) => return Err(self.explain(&error.to_string())),
            };
            let mut release = output::parse(&text)?;
            let of_subcharts = release
                .manifests
                .iter()
                .filter(|manifest| manifest.is_from_crds());
            if capabilities.define(&output::definitions(of_subcharts))
                && self.files.text().contains("APIVersions")
            {
                continue;
            }
            release.manifests.splice(..0, crds);
            output::drop_repeats(&mut release.manifests);
            return Ok((release, lookups));
        }
    }

    /// The chart with other `values`, and perhaps other `files`; none if it fails with them.
    pub(super) async fn render_otherwise(
        &self,
        revision: Revision,
        values: Value,
        files: &ChartFiles,
    ) -> Option<Release> {
        let mut question = self.question.clone();
        question.values = values;
        let template = Template {
            question: &question,
            files,
            ..*self
        };
        let (release, _) = template.render(revision).await.ok()?;
        Some(release)
    }

    /// All the text that a render is made from.
    pub(super) fn source(&self) -> String {
        self.files.text() + &self.question.values.to_string()
    }

    async fn run(
        &self,
        revision: Revision,
        capabilities: &Capabilities,
    ) -> Result<(String, Lookups)> {
        let _turn = self.helm.turn().await?;
        let failed = |error| {
            Error::new(format!(
                "cannot copy the chart to a temporary folder: {error}"
            ))
        };
        let scratch = PrivateFolder::on_disk().map_err(failed)?;
        self.stage(&scratch.path().join("chart"), revision)
            .map_err(failed)?;

        let Render {
            release,
            namespace,
            skip_crds,
            ..
        } = self.question;
        let (values, integers) = vars::typed(self.question, self.files);
        let mut command = self.helm.command().await?;
        command
            .current_dir(scratch.path())
            .env("KUBECONFIG", "kubeconfig")
            .env("KUBECACHEDIR", "cache");
        command
            .env("HELM_PLUGINS", "plugins")
            .env_remove("HELM_DRIVER");
        // To render an upgrade, Helm does not ask who owns the objects. The first
        // template says which it is.
        command.args([
            "template",
            "--is-upgrade",
            "--values=-",
            "--namespace",
            namespace,
        ]);
        if !skip_crds
            && self
                .files
                .iter()
                .any(|(name, _)| name.starts_with("charts/"))
        {
            command.arg("--include-crds");
        }
        let proxy = match self.viewer {
            Some(api) => Some(
                LookupProxy::open(
                    api.clone(),
                    capabilities.clone(),
                    Own::of(self.question, self.latest),
                )
                .await?,
            ),
            None => None,
        };
        if let Some(proxy) = &proxy {
            fs::write(
                scratch.path().join("kubeconfig"),
                proxy.kubeconfig().to_string(),
            )
            .map_err(failed)?;
            command.args([
                "--dry-run=server",
                "--disable-openapi-validation",
                "--burst-limit=1000",
            ]);
            command.args(self.helm.cluster_flag().await?);
        } else {
            command.args(
                capabilities
                    .api_versions()
                    .iter()
                    .map(|entry| format!("--api-versions={entry}")),
            );
        }
        let span = tracing::debug_span!("step", name = "helm template", release);
        let text = run(
            command.args(integers).args(["--", release, "./chart"]),
            &as_yaml(&values),
        )
        .instrument(span)
        .await?;
        Ok((text, proxy.map(LookupProxy::close).unwrap_or_default()))
    }

    /// Writes the chart out with two more templates, for what `helm template` has no flags for.
    fn stage(&self, folder: &Path, Revision { number, upgrade }: Revision) -> io::Result<()> {
        let write = |name: &str, content: &[u8]| {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, content)
        };
        self.files
            .iter()
            .try_for_each(|(name, content)| write(name, content))?;

        // Helm renders the deepest path first, and all templates share one `.Release`.
        let install = !upgrade;
        let first = format!(
            r#"{{{{ $_ := set (set (set .Release "IsInstall" {install}) "IsUpgrade" {upgrade}) "Revision" {number} }}}}"#
        );
        write(
            &format!("templates/{}release.yaml", "z/".repeat(24)),
            first.as_bytes(),
        )?;
        if self.files.get("templates/NOTES.txt").is_some() {
            let notes = r#"{{ include (print .Template.BasePath "/NOTES.txt") . | b64enc }}"#;
            write(
                &format!("templates/{NOTES}"),
                format!("# {notes}").as_bytes(),
            )?;
        }
        Ok(())
    }

    /// Adds the line that Helm's message points at.
    fn explain(&self, complaint: &str) -> Error {
        let mut message = format!("the chart does not render: {}", without_wrapper(complaint));
        let place = |word: &str| {
            let mut parts = word.split(':');
            let name = parts.next()?.split_once('/')?.1;
            let number: usize = parts.next()?.parse().ok()?;
            let text = String::from_utf8_lossy(self.files.get(name)?);
            Some((
                name.to_owned(),
                number,
                text.lines().nth(number.checked_sub(1)?)?.trim().to_owned(),
            ))
        };
        if let Some((name, number, line)) = complaint.rsplit([' ', '\n', '(', ')']).find_map(place)
        {
            let _ = write!(message, "\n{name}:{number}: {line}");
        }
        Error::new(message)
    }
}

/// A fault in `NOTES.txt` is met first through the template that includes it.
fn without_wrapper(complaint: &str) -> &str {
    const CALL: &str = "error calling include:";
    match complaint.split_once(CALL) {
        Some((outer, inner)) if outer.contains(NOTES) => inner.trim_start(),
        _ => complaint,
    }
}

/// Adds the kinds for which Helm found no mapping. False if there are no new ones.
fn promise_unknown_kinds(complaint: &str, capabilities: &mut Capabilities) -> bool {
    let mut added = false;
    for rest in complaint.split("no matches for kind ").skip(1) {
        if let ["", kind, " in version ", api_version] =
            rest.split('"').take(4).collect::<Vec<_>>()[..]
        {
            added |= capabilities.promise(api_version, kind, true);
        }
    }
    added
}

/// JSON is YAML, once the characters that YAML forbids or reads as line breaks are escaped.
fn as_yaml(values: &Value) -> String {
    let mut text = String::new();
    for letter in values.to_string().chars() {
        match letter {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(text, "\\u{:04x}", u32::from(letter));
            }
            _ => text.push(letter),
        }
    }
    text + "\n"
}
