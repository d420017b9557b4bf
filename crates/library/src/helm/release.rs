//! From a chart and its values to objects and entities.

use std::collections::BTreeMap;

use lodestate_model::{
    Context, Error, FilePath, Mode, Object, Result, Role, Terminal,
    chart::{Chart, Manifest, Render},
    names, quantity,
    question::{Defined, Documents, Source},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Patch;
use crate::{Cluster, Service, ServiceArgs, Workload};

/// Helm's limit on a release's name.
const NAME_LIMIT: usize = 53;

/// A chart, and what it is rendered with.
///
/// ```
/// # use lodestate_library::{ChartArgs, Cluster, ServiceArgs};
/// # use lodestate_model::{quantity, Context, Result, chart::Chart};
/// # fn unit(cx: &mut Context<'_>, cluster: &Cluster, service: &ServiceArgs) -> Result<()> {
/// let mut args = ChartArgs::new(Chart::remote("oci://registry.example/charts", "web", "1.0.0"));
/// args.set_values(serde_json::json!({"replicas": 2}));
/// let mut release = args.render(cx, Some(cluster), "shop")?;
/// release.override_service(cluster, service)?;
/// let objects = release.declare(cx, cluster)?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChartArgs {
    /// The chart: `{repo, name, version}`, or `{path}`.
    pub chart: Chart,
    /// `.Release.Name`. Default: the instance's name.
    pub release_name: Option<String>,
    /// The chart's values. They win over `valuesFiles`, and a null drops one of the
    /// chart's defaults.
    #[serde(default)]
    pub values: Map<String, Value>,
    /// Files or URLs with values. A later one wins.
    #[serde(default)]
    pub values_files: Vec<FilePath>,
    /// Whether to leave out the chart's `crds/` folder.
    #[serde(default)]
    pub skip_crds: bool,
    /// Changes to the rendered objects, as in Kustomize.
    #[serde(default)]
    pub patches: Vec<Patch>,
}

impl ChartArgs {
    /// A chart with its default values.
    pub fn new(chart: Chart) -> Self {
        Self {
            chart,
            ..Self::default()
        }
    }

    /// Lays a map of values over the present ones, as one more values file would be.
    pub fn set_values(&mut self, values: Value) {
        if let Value::Object(values) = values {
            overlay(&mut self.values, values);
        }
    }

    /// Renders and patches the chart, and declares nothing. Without a cluster, `lookup`
    /// finds nothing.
    pub fn render(
        &self,
        cx: &mut Context<'_>,
        cluster: Option<&Cluster>,
        namespace: &str,
    ) -> Result<ChartRelease> {
        self.render_as(cx, cluster, namespace, cluster.is_some())
    }

    /// A release that is not `installed` is never an upgrade, whatever else has its name.
    pub(super) fn render_as(
        &self,
        cx: &mut Context<'_>,
        cluster: Option<&Cluster>,
        namespace: &str,
        installed: bool,
    ) -> Result<ChartRelease> {
        self.chart.check().map_err(|error| error.at("chart"))?;
        let name = self
            .release_name
            .clone()
            .unwrap_or_else(|| names::shorten(&cx.name(), NAME_LIMIT));
        if name.len() > NAME_LIMIT || !name.split('.').all(names::is_label) {
            let rule = format!(
                "use at most {NAME_LIMIT} lower-case letters and digits, with dashes between them"
            );
            return Err(
                Error::new(format!("`{name}` cannot name a release: {rule}")).at("releaseName"),
            );
        }
        let mut question = Render::new(self.chart.clone(), &name, namespace);
        question.target = cluster.map(Cluster::target);
        question.installed = installed;
        question.values = self.all_values(cx)?.into();
        quantity::refuse_slips(&question.values).map_err(|error| error.at("values"))?;
        question.skip_crds = self.skip_crds;
        question.defined = cluster
            .map(|cluster| defined_by_others(cx, cluster))
            .transpose()?
            .unwrap_or_default();
        let rendered = cx.ask(&question)?;
        rendered
            .warnings
            .into_iter()
            .for_each(|warning| cx.warn(warning));
        let mut manifests = rendered.manifests;
        for (index, patch) in self.patches.iter().enumerate() {
            patch
                .apply(&mut manifests, namespace)
                .map_err(|error| error.at(&format!("patches.{index}")))?;
        }
        Ok(ChartRelease {
            name,
            namespace: namespace.to_owned(),
            manifests,
            notes: rendered.notes,
            service_name: None,
        })
    }

    fn all_values(&self, cx: &mut Context<'_>) -> Result<Map<String, Value>> {
        let mut values = Map::new();
        if !self.values_files.is_empty() {
            let source = |file: &FilePath| Source {
                location: file.0.clone(),
                sha256: None,
            };
            for document in cx.ask(&Documents {
                sources: self.values_files.iter().map(source).collect(),
            })? {
                let Value::Object(fields) = document.value else {
                    return Err(
                        Error::new(format!("{} is not a map of values", document.origin))
                            .at("valuesFiles"),
                    );
                };
                overlay(&mut values, fields);
            }
        }
        overlay(&mut values, self.values.clone());
        Ok(values)
    }
}

/// Unlike in a patch, a null stays: it is Helm that drops the default under it.
fn overlay(base: &mut Map<String, Value>, values: Map<String, Value>) {
    for (name, value) in values {
        match (base.get_mut(&name), value) {
            (Some(Value::Object(base)), Value::Object(values)) => overlay(base, values),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

/// A chart that saw the CRDs in its own templates might leave them out the next time.
fn defined_by_others(cx: &Context<'_>, cluster: &Cluster) -> Result<Vec<Defined>> {
    let facts = cx.shared(&Defined::topic(&cluster.id));
    let others = facts.iter().filter(|fact| fact.instance != cx.instance());
    others
        .map(|fact| Ok(Defined::deserialize(&fact.value)?))
        .collect()
}

/// A rendered chart whose objects can still be changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChartRelease {
    /// The release's name.
    pub name: String,
    /// The namespace of the objects that name none.
    pub namespace: String,
    /// Its objects, hooks included.
    pub manifests: Vec<Manifest>,
    /// Its `NOTES.txt`.
    pub notes: Option<String>,
    /// The primary Service. Default: the one named as the release, else the only one.
    pub service_name: Option<String>,
}

/// The entities of a declared chart. Hooks have none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChartObjects {
    /// The primary Service, if there is one.
    pub service: Option<Service>,
    /// Every Service, by name.
    pub services: BTreeMap<String, Service>,
    /// Every workload, in the chart's order.
    pub workloads: Vec<Workload>,
}

impl ChartRelease {
    /// Lays `args` over the primary Service, which keeps the chart's ports.
    pub fn override_service(&mut self, cluster: &Cluster, args: &ServiceArgs) -> Result<()> {
        let index = self
            .primary()?
            .ok_or_else(|| self.no_primary().at("service"))?;
        args.apply(cluster, &mut self.manifests[index].body)
            .map_err(|error| error.at("service"))
    }

    /// Declares the objects, shows the notes, and offers a terminal in each workload.
    pub fn declare(&self, cx: &mut Context<'_>, cluster: &Cluster) -> Result<ChartObjects> {
        let target = cluster.target();
        for manifest in &self.manifests {
            let mut object = Object::new(&target, Mode::Own, manifest.body.clone());
            object.default_namespace = Some(self.namespace.clone());
            object.hook = manifest.hook();
            object.role = manifest.is_from_crds().then_some(Role::SharedCrd);
            cx.add(object);
        }
        cx.surface().notes.clone_from(&self.notes);

        let primary = self.primary()?;
        let mut objects = ChartObjects {
            service: None,
            services: BTreeMap::new(),
            workloads: Vec::new(),
        };
        let mut selecting = Vec::new();
        for (index, body) in self.services() {
            let service = Service::wrap(cx, cluster, body, &self.namespace)?;
            if primary == Some(index) {
                objects.service = Some(service.clone());
            }
            selecting.insert(
                if primary == Some(index) {
                    0
                } else {
                    selecting.len()
                },
                (body, service.clone()),
            );
            objects
                .services
                .entry(service.name().to_owned())
                .or_insert(service);
        }
        for (_, body) in self.without_hooks() {
            let Some(mut workload) = Workload::wrap(cluster, body, &self.namespace) else {
                continue;
            };
            let serves = |(manifest, service): &&(&Value, Service)| {
                service.namespace() == workload.namespace() && selects(manifest, body)
            };
            if let Some((_, service)) = selecting.iter().find(serves) {
                (workload.service, workload.endpoints) =
                    (Some(service.clone()), service.endpoints.clone());
            }
            cx.surface()
                .terminals
                .push(Terminal::new(workload.key(), None));
            objects.workloads.push(workload);
        }
        Ok(objects)
    }

    /// Says that something needs the primary Service, and which there are to choose from.
    pub(crate) fn no_primary(&self) -> Error {
        Error::new(format!(
            "the chart has no primary Service: {}",
            self.choices()
        ))
    }

    fn primary(&self) -> Result<Option<usize>> {
        let wanted = self.service_name.as_deref().unwrap_or(&self.name);
        let services: Vec<_> = self.services().collect();
        match (
            services
                .iter()
                .find(|(_, body)| body["metadata"]["name"] == wanted),
            &services[..],
        ) {
            (Some((index, _)), _) => Ok(Some(*index)),
            _ if self.service_name.is_some() => Err(Error::new(format!(
                "the chart has no Service `{wanted}`: {}",
                self.choices()
            ))
            .at("serviceName")),
            (None, [(only, _)]) => Ok(Some(*only)),
            (None, _) => Ok(None),
        }
    }

    fn choices(&self) -> String {
        let names: Vec<_> = self
            .services()
            .filter_map(|(_, body)| body["metadata"]["name"].as_str())
            .collect();
        match names[..] {
            [] => "with these values it has none at all".to_owned(),
            _ => format!("set `serviceName` to one of `{}`", names.join("`, `")),
        }
    }

    fn services(&self) -> impl Iterator<Item = (usize, &Value)> {
        self.without_hooks()
            .filter(|(_, body)| body["kind"] == "Service" && body["apiVersion"] == "v1")
    }

    fn without_hooks(&self) -> impl Iterator<Item = (usize, &Value)> {
        let objects = self
            .manifests
            .iter()
            .enumerate()
            .filter(|(_, manifest)| manifest.hook().is_none());
        objects.map(|(index, manifest)| (index, &manifest.body))
    }
}

/// Whether the selector of `service` matches the pods of `workload`.
pub(crate) fn selects(service: &Value, workload: &Value) -> bool {
    let labels = &workload["spec"]["template"]["metadata"]["labels"];
    let selector = service["spec"]["selector"]
        .as_object()
        .filter(|selector| !selector.is_empty());
    selector.is_some_and(|selector| selector.iter().all(|(name, value)| labels[name] == *value))
}
