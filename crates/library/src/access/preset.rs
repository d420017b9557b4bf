//! The args of a component that installs one known chart.

use lodestate_model::{Context, Result, chart::Chart};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{ChartArgs, ChartRelease, Cluster, Namespace, Patch};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Preset {
    /// The release's namespace, created if missing. Default: the project's, else one
    /// named as the instance.
    namespace: Option<String>,
    /// `.Release.Name`. Default: the instance's name.
    release_name: Option<String>,
    /// Another chart, such as `{path: ./chart}`, or just another `{version}` of the usual one.
    chart: Option<Chart>,
    /// The chart's values. They win over those that the other args set.
    pub(super) values: Map<String, Value>,
    /// Whether to leave out the chart's `crds/` folder.
    skip_crds: bool,
    /// Changes to the rendered objects, as in Kustomize.
    patches: Vec<Patch>,
}

impl Preset {
    /// Renders `usual`, or the chart that the args name, with the args' values over `values`.
    pub(crate) fn render(
        self,
        cx: &mut Context<'_>,
        cluster: &Cluster,
        namespace: Option<&Namespace>,
        usual: Chart,
        values: Value,
    ) -> Result<ChartRelease> {
        let namespace = Namespace::resolve(cx, cluster, self.namespace.as_deref(), namespace)?;
        let mut chart = self.chart.unwrap_or_default();
        if chart.path.is_none() {
            chart.repo = chart.repo.or(usual.repo);
            chart.name = chart.name.or(usual.name);
            chart.version = chart.version.or(usual.version);
        }
        let mut args = ChartArgs::new(chart);
        (args.release_name, args.skip_crds, args.patches) =
            (self.release_name, self.skip_crds, self.patches);
        args.set_values(values);
        args.set_values(self.values.into());
        args.render(cx, Some(cluster), namespace.name())
    }
}
