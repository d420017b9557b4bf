//! Helm charts: how a unit names one, asks for its render, and reads the result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{
    Error, FilePath, Hook, HookDeletion, HookPhase, Question, Result, Target, question::Defined,
};

/// Where a chart is: in a repository or registry, or on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Chart {
    /// The URL of a chart repository (`https://`) or of a registry path (`oci://`).
    pub repo: Option<String>,
    /// The chart's name in `repo`.
    pub name: Option<String>,
    /// Its version. A range, or no version, is resolved once and then held by the lock file.
    pub version: Option<String>,
    /// The SHA-256 digest of its archive. Without one, the lock file pins it on first use.
    pub sha256: Option<String>,
    /// A chart's folder or archive, instead of `repo`.
    pub path: Option<FilePath>,
}

impl Chart {
    /// A chart in a repository or registry.
    pub fn remote(repo: &str, name: &str, version: &str) -> Self {
        let repo = Some(repo.into());
        let name = Some(name.into());
        let version = Some(version.into());
        Self {
            repo,
            name,
            version,
            ..Self::default()
        }
    }

    /// The digest that was given, as bare lower-case hexadecimal.
    #[doc(hidden)]
    pub fn digest(&self) -> Option<String> {
        self.sha256.as_deref().map(|text| {
            text.strip_prefix("sha256:")
                .unwrap_or(text)
                .to_ascii_lowercase()
        })
    }

    /// Refuses fields that do not name exactly one chart.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        if self
            .digest()
            .is_some_and(|digest| digest.len() != 64 || hex::decode(digest).is_err())
        {
            return Err(Error::new("a SHA-256 digest is 64 hexadecimal digits").at("sha256"));
        }
        let repo = match (&self.repo, &self.path) {
            (Some(repo), None) => repo,
            (None, Some(_)) if self.name.is_none() && self.version.is_none() => return Ok(()),
            (_, Some(_)) => {
                return Err(Error::new(
                    "`path` names the chart by itself; drop `repo`, `name` and `version`",
                ));
            }
            (None, None) => return Err(Error::new("give either `repo` and `name`, or `path`")),
        };
        let url = Url::parse(repo).ok().filter(Url::has_host);
        let Some(url) = url.filter(|url| matches!(url.scheme(), "https" | "http" | "oci")) else {
            return Err(
                Error::new("a repository's URL starts with `https://` or `oci://`").at("repo"),
            );
        };
        if !url.username().is_empty() || url.password().is_some() {
            let message = "take the credentials out of the URL, and give them to `helm repo add` or \
                           `helm registry login`";
            return Err(Error::new(message).at("repo"));
        }
        let plain = |name: &str| {
            name.starts_with(char::is_alphanumeric)
                && name
                    .chars()
                    .all(|letter| letter.is_alphanumeric() || "-_.".contains(letter))
        };
        match self.name.as_deref() {
            Some(name) if plain(name) => Ok(()),
            Some(name) => Err(Error::new(format!(
                "`{name}` is not a chart's name; a repository or path goes in `repo`"
            ))
            .at("name")),
            None => Err(Error::new("give the chart's `name` in this repository")),
        }
    }
}

/// Whether a chart's `version` is one version, and no range.
#[doc(hidden)]
pub fn is_exact(version: &str) -> bool {
    let numbers = version
        .trim_start_matches('v')
        .split(['-', '+'])
        .next()
        .unwrap_or_default();
    !version.contains([' ', ',', '|'])
        && numbers
            .split('.')
            .filter(|it| it.parse::<u64>().is_ok())
            .count()
            == 3
}

/// Renders a chart with `helm`.
///
/// The result is kept in state and given again while the chart, the values, and what the
/// templates read from the cluster stay the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Render {
    /// The cluster that `lookup` and `.Capabilities` see; none to render as `helm template` does.
    pub target: Option<Target>,
    /// Whether the result is applied to that cluster, and so has a past there.
    #[doc(hidden)]
    pub installed: bool,
    /// The chart.
    pub chart: Chart,
    /// `.Release.Name`.
    pub release: String,
    /// `.Release.Namespace`.
    pub namespace: String,
    /// What overrides the chart's own values.
    pub values: Value,
    /// Whether to leave out the chart's `crds/`.
    pub skip_crds: bool,
    /// The kinds that other instances are about to give the cluster.
    #[doc(hidden)]
    pub defined: Vec<Defined>,
    /// The vars among the `values`. The engine fills this in.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vars: Vec<UntypedVar>,
}

/// A var whose text can mean a number or a boolean, in a place with no schema.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UntypedVar {
    /// The keys and indices that lead to it.
    pub path: Vec<String>,
    /// As it is written.
    pub text: String,
    /// What it is taken for.
    pub value: Value,
    /// What it would mean in a YAML file.
    pub in_yaml: Value,
}

impl Render {
    /// Asks for the chart with its own values, as `helm template` renders it.
    pub fn new(chart: Chart, release: &str, namespace: &str) -> Self {
        Self {
            target: None,
            installed: false,
            chart,
            release: release.to_owned(),
            namespace: namespace.to_owned(),
            values: serde_json::json!({}),
            skip_crds: false,
            defined: Vec::new(),
            vars: Vec::new(),
        }
    }
}

impl Question for Render {
    const TOPIC: &'static str = "chart";
    type Answer = Release;
}

/// A rendered chart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Release {
    /// Its objects in Helm's order: those of `crds/` first and hooks last. Tests are left out.
    pub manifests: Vec<Manifest>,
    /// Its `NOTES.txt`.
    pub notes: Option<String>,
    /// What the user should know about this render.
    pub warnings: Vec<String>,
}

/// One object of a rendered chart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The file that it came from, such as `web/templates/service.yaml`.
    pub source: String,
    /// The object.
    pub body: Value,
}

impl Manifest {
    /// The object `body`, from the file `source`.
    pub fn new(source: &str, body: Value) -> Self {
        Self {
            source: source.to_owned(),
            body,
        }
    }

    /// Whether it comes from a `crds/` folder rather than from a template.
    #[doc(hidden)]
    pub fn is_from_crds(&self) -> bool {
        let folders: Vec<_> = self.source.split('/').skip(1).step_by(2).collect();
        folders.into_iter().find(|folder| *folder != "charts") == Some("crds")
    }

    /// How it is run, if it is a hook. A test has no phases.
    #[doc(hidden)]
    pub fn hook(&self) -> Option<Hook> {
        let annotations = &self.body["metadata"]["annotations"];
        let events = words(&annotations["helm.sh/hook"]).filter(|_| !self.is_from_crds())?;
        let parse = |word: &Value| {
            HookPhase::deserialize(word)
                .ok()
                .filter(|it| *it != HookPhase::BeforeRollout)
        };
        let idle = ["test", "test-success"];
        // Helm drops the whole object if it does not know one of the events.
        let known = events
            .iter()
            .all(|word| parse(word).is_some() || idle.iter().any(|idle| word == idle));
        let deletions = match words(&annotations["helm.sh/hook-delete-policy"]) {
            Some(words) => words
                .iter()
                .filter_map(|word| HookDeletion::deserialize(word).ok())
                .collect(),
            None => vec![HookDeletion::BeforeHookCreation],
        };
        let weight = annotations["helm.sh/hook-weight"]
            .as_str()
            .and_then(|weight| weight.parse().ok());
        let phases = events.iter().filter(|_| known).filter_map(parse).collect();
        Some(Hook {
            phases,
            weight: weight.unwrap_or(0),
            deletions,
        })
    }
}

fn words(annotation: &Value) -> Option<Vec<Value>> {
    Some(
        annotation
            .as_str()?
            .split(',')
            .map(|word| word.trim().to_lowercase().into())
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hook(annotations: Value) -> Option<Hook> {
        let body = json!({"metadata": {"annotations": annotations}});
        Manifest {
            source: "web/templates/job.yaml".into(),
            body,
        }
        .hook()
    }

    #[test]
    fn hook_annotations_are_read_as_helm_reads_them() {
        assert_eq!(hook(json!({})), None);
        assert_eq!(
            hook(json!({"helm.sh/hook": "Pre-Install, test", "helm.sh/hook-weight": "-5"})),
            Some(Hook {
                phases: vec![HookPhase::PreInstall],
                weight: -5,
                deletions: vec![HookDeletion::BeforeHookCreation]
            })
        );
        assert_eq!(
            hook(json!({"helm.sh/hook": "pre-install,crd-install"}))
                .unwrap()
                .phases,
            []
        );
    }

    #[test]
    fn only_a_charts_own_crds_folder_counts_as_one() {
        let from_crds = |source: &str| {
            Manifest {
                source: source.into(),
                body: json!({}),
            }
            .is_from_crds()
        };
        assert!(from_crds("web/crds/a.yaml") && from_crds("web/charts/crds/crds/a.yaml"));
        assert!(
            !from_crds("web/templates/crds/a.yaml")
                && !from_crds("web/charts/crds/templates/a.yaml")
        );
    }

    #[test]
    fn a_chart_that_is_named_badly_is_refused() {
        let error = |chart: Value| {
            Chart::deserialize(chart)
                .unwrap()
                .check()
                .unwrap_err()
                .to_string()
        };
        assert!(
            Chart::remote("oci://registry.example/charts", "web", "1.0.0")
                .check()
                .is_ok()
        );
        assert!(error(json!({})).contains("either"));
        assert!(error(json!({"path": "/web", "version": "1"})).contains("by itself"));
        assert!(error(json!({"repo": "stable", "name": "web"})).contains("https://"));
        assert!(
            error(json!({"repo": "https://me:pw@charts.example", "name": "web"}))
                .contains("credentials")
        );
        assert!(
            error(json!({"repo": "https://charts.example", "name": "--help"}))
                .contains("not a chart")
        );
        assert!(error(json!({"path": "/web.tgz", "sha256": "abc"})).contains("64"));
    }
}
