//! Converts a release that Helm has installed into a project that can adopt it.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::{CLUSTER, Conversion, Notes, label, literal, project};
use crate::{
    chart::Chart,
    credentials,
    json::{any_text, entries, text},
    paths,
    project::{Diagnostic, Files, RESERVED},
    yaml,
};

/// A shorter value stands in a Secret by chance.
const SHORTEST_SECRET: usize = 6;

/// Where the release's chart is, which Helm does not record.
pub struct ChartSource<'a> {
    /// A URL, or an absolute path.
    pub location: &'a str,
    /// The folder of the project file, from which a path is written.
    pub home: &'a Path,
    /// The disk.
    pub files: &'a dyn Files,
}

/// Converts the release whose `revisions` these are, oldest first and as Helm records them.
pub fn convert(
    revisions: &[Value],
    name: Option<&str>,
    source: &ChartSource<'_>,
) -> Result<Conversion, Diagnostic> {
    let mut notes = Notes::default();
    let release = deployed(revisions, &mut notes)?;
    let [release_name, namespace] = ["name", "namespace"].map(|it| text(&release[it]));
    let objects = yaml::documents(
        "the release's manifest",
        text(&release["manifest"]).as_bytes(),
    )?;
    let chart = chart(&release["chart"]["metadata"], source, &mut notes)?;
    note_manager(release, &objects, &mut notes);

    let mut values = Values {
        objects: &objects,
        variables: IndexMap::new(),
    };
    let mut config = release["config"].clone();
    values.protect(&mut config, &mut Vec::new(), false);
    let mut vars = Map::new();
    keep_integers(&mut config, "value", text(&release["manifest"]), &mut vars);
    let mut secrets = Map::new();
    for (variable, path) in values.variables.into_values() {
        notes.add(
            None,
            format!("export {variable} with the value `{path}`, which `helm get values` shows"),
        );
        secrets.insert(variable.clone(), json!({"env": variable}));
    }
    notes.add(
        None,
        "`lodestate plan --adopt` shows what differs, and `apply --adopt` takes the release over",
    );

    let mut instance = label(release_name);
    if instance == CLUSTER || RESERVED.contains(&instance.as_str()) {
        instance += "-chart";
    }
    let mut args = json!({"chart": chart});
    if instance != release_name {
        args["releaseName"] = release_name.into();
    }
    if entries(&config).next().is_some() {
        args["values"] = config;
    }
    let instances =
        Map::from_iter([(instance, json!({"type": "k8s.helm-chart.v1", "args": args}))]);
    let project = project(
        name.unwrap_or(release_name),
        namespace,
        vars,
        secrets,
        instances,
    );
    let origin = format!(
        "revision {} of the Helm release {namespace}/{release_name}",
        release["version"]
    );
    Ok(Conversion::new(&origin, &project, notes))
}

/// The revision that is running, as far as Helm knows.
fn deployed<'a>(revisions: &'a [Value], notes: &mut Notes) -> Result<&'a Value, Diagnostic> {
    let status = |it: &'a Value| text(&it["info"]["status"]);
    let newest = revisions.last().unwrap_or(&Value::Null);
    let Some(deployed) = revisions.iter().rfind(|it| status(it) == "deployed") else {
        let problem = Diagnostic::new(format!(
            "no revision of the release is deployed: the last is {}",
            status(newest)
        ));
        return Err(problem.help("mend it with `helm rollback` or `helm upgrade` first"));
    };
    if deployed["version"] != newest["version"] {
        notes.add(
            None,
            format!(
                "revision {} is {}, so this has the chart and values of revision {}. The apply undoes \
                 whatever that one has changed",
                newest["version"],
                status(newest),
                deployed["version"]
            ),
        );
    }
    Ok(deployed)
}

fn chart(
    metadata: &Value,
    source: &ChartSource<'_>,
    notes: &mut Notes,
) -> Result<Value, Diagnostic> {
    let [name, version] = ["name", "version"].map(|it| text(&metadata[it]));
    let location = source.location.trim_end_matches('/');
    if location.contains("://") {
        let tagged = format!("/{name}:{version}");
        let repo = location
            .strip_suffix(&tagged)
            .or(location.strip_suffix(&format!("/{name}")));
        // A repository may well be named as its one chart.
        let repo = repo
            .filter(|_| location.starts_with("oci://"))
            .unwrap_or(location);
        let chart = Chart::remote(repo, name, version);
        chart
            .check()
            .map_err(|error| Diagnostic::new(format!("--chart: {error}")))?;
        return Ok(json!({"repo": repo, "name": name, "version": version}));
    }
    let path = Path::new(location);
    let found = match source.files.read(&path.join("Chart.yaml")) {
        Ok(bytes) => yaml::documents("Chart.yaml", &bytes)?.pop(),
        Err(_) if source.files.read(path).is_ok() => None,
        Err(_) => {
            let help = "give a chart's folder or archive, or the `https://` or `oci://` URL of its repository";
            return Err(Diagnostic::new(format!("there is no chart at {location}")).help(help));
        }
    };
    if let Some(found) = found {
        if found["name"] != name {
            let message = format!(
                "the release is of the chart `{name}`, and {location} has `{}`",
                text(&found["name"])
            );
            return Err(Diagnostic::new(message));
        }
        if found["version"] != version {
            let other = text(&found["version"]);
            notes.add(None, format!("the release has version {version} of the chart, and the folder has {other}, so pods may restart"));
        }
    }
    Ok(json!({"path": literal(&paths::relative(path, source.home))}))
}

fn note_manager(release: &Value, objects: &[Value], notes: &mut Notes) {
    let mark = |map: &str, key: &str| {
        objects
            .iter()
            .find_map(|it| it["metadata"][map][key].as_str())
    };
    let flux =
        ["namespace", "name"].map(|it| mark("labels", &format!("helm.toolkit.fluxcd.io/{it}")));
    let message = if let [Some(namespace), Some(name)] = flux {
        format!(
            "Flux manages it. Run `flux suspend helmrelease {name} -n {namespace}` first: deleting a HelmRelease \
             that is not suspended uninstalls the release, and deletes its objects. Write its `postRenderers` as `patches`"
        )
    } else if mark("annotations", "argocd.argoproj.io/tracking-id")
        .or(mark("labels", "argocd.argoproj.io/instance"))
        .is_some()
    {
        "Argo CD manages it. Delete its Application with `--cascade=false` first: otherwise that deletes the objects".to_owned()
    } else {
        let name = text(&release["name"]);
        format!(
            "Helm manages it until it is adopted. Do not run `helm uninstall {name}`, which deletes its objects"
        )
    };
    notes.add(None, message);
}

/// Makes a var of each large integer that was given by `--set`, as the `manifest` shows. A var is
/// typed in that way too, while from a values file a template prints 1234567 as 1.234567e+06.
fn keep_integers(value: &mut Value, name: &str, manifest: &str, vars: &mut Map<String, Value>) {
    const FIRST_WITH_EXPONENT: u64 = 1_000_000;
    match value {
        Value::Object(fields) => fields
            .iter_mut()
            .for_each(|(key, it)| keep_integers(it, key, manifest, vars)),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|it| keep_integers(it, name, manifest, vars)),
        Value::Number(number) => {
            let Some(integer) = number
                .as_i64()
                .filter(|it| it.unsigned_abs() >= FIRST_WITH_EXPONENT)
            else {
                return;
            };
            let scientific = format!("{integer:e}");
            let digits = scientific.split('e').next().unwrap_or_default();
            if manifest.contains(&integer.to_string()) && !manifest.contains(&format!("{digits}e+"))
            {
                let mut name = credentials::words(name).join("_");
                while vars.contains_key(&name)
                    || !name.starts_with(|it: char| it.is_ascii_alphabetic())
                {
                    name.insert_str(0, "v_");
                }
                *value = format!("${{{{ vars.{name} }}}}").into();
                vars.insert(name, integer.into());
            }
        }
        _ => {}
    }
}

/// Takes the credentials out of a release's values.
struct Values<'a> {
    objects: &'a [Value],
    /// By their value: the variable of each, and where it first stands.
    variables: IndexMap<String, (String, String)>,
}

impl Values<'_> {
    fn protect(&mut self, value: &mut Value, path: &mut Vec<String>, is_credential: bool) {
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    path.push(
                        item["name"]
                            .as_str()
                            .map_or(index.to_string(), str::to_owned),
                    );
                    self.protect(item, path, is_credential);
                    path.pop();
                }
            }
            Value::Object(_) => {
                let written = value.take();
                *value = json!({});
                for (key, field) in entries(&written) {
                    let name = written["name"]
                        .as_str()
                        .filter(|_| key == "value")
                        .unwrap_or(key);
                    let is_named = field.is_string()
                        && credentials::may_be_name(name)
                        && !name.ends_with("Key");
                    let is_its = is_credential
                        || is_named
                        || credentials::is_field(&Value::Null, &written, key);
                    let mut field = field.clone();
                    path.push(key.clone());
                    self.protect(&mut field, path, is_its);
                    path.pop();
                    value[literal(key)] = field;
                }
            }
            Value::String(text) if text.trim().is_empty() => {}
            Value::String(text) if is_credential || self.is_secret(text) => {
                *value = self.refer(text, path)
            }
            Value::String(text) => *text = literal(text),
            Value::Number(number) if is_credential => {
                *value = self.refer(&number.to_string(), path)
            }
            _ => {}
        }
    }

    /// Whatever its name, a value that the chart puts into a Secret and nowhere else is one.
    fn is_secret(&self, value: &str) -> bool {
        let (secrets, others): (Vec<_>, Vec<_>) =
            self.objects.iter().partition(|it| it["kind"] == "Secret");
        let is_in_data = |secret: &&Value| {
            let mut decoded =
                entries(&secret["data"]).filter_map(|(_, it)| STANDARD.decode(text(it)).ok());
            decoded.any(|it| it.trim_ascii() == value.trim().as_bytes())
                || entries(&secret["stringData"])
                    .chain(entries(&secret["data"]))
                    .any(|(_, it)| text(it).trim() == value.trim())
        };
        let is_hidden = value.len() >= SHORTEST_SECRET
            && secrets.iter().any(is_in_data)
            && !others
                .iter()
                .any(|it| any_text(it, &mut |text| text.contains(value)));
        is_hidden || value.contains("PRIVATE KEY-----") || !credentials::within(value).is_empty()
    }

    fn refer(&mut self, value: &str, path: &[String]) -> Value {
        let words = path
            .iter()
            .filter(|it| *it != "value")
            .flat_map(|it| credentials::words(it));
        let mut name = Vec::from_iter(words).join("_").to_uppercase();
        while self.variables.values().any(|(other, _)| *other == name)
            || !name.starts_with(char::is_alphabetic)
        {
            name.insert_str(0, "V_");
        }
        let (name, _) = self
            .variables
            .entry(value.to_owned())
            .or_insert((name, path.join(".")));
        format!("${{{{ secrets.{name} }}}}").into()
    }
}
