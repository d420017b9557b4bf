use std::path::{Path, PathBuf};

use lodestate_engine::{Code, Disk};
use lodestate_model::{
    import::{Conversion, compose, helm_release, highstate},
    names, paths,
    project::{Diagnostic, Diagnostics, Files},
};
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    files,
    show::progress,
    text::{self, Text, count},
};

/// Convert Compose files, a Helm release or a Highstate project into a project file
///
/// The project goes to stdout. Whatever could not be carried over is listed on stderr,
/// and in comments at the top of the project. Credentials become secrets, and their values
/// are never written. Nothing in a cluster is changed.
#[derive(clap::Args)]
pub(crate) struct Import {
    /// Compose files, a later one over an earlier; or Highstate's file, such as projects/shop.yaml
    #[arg(required_unless_present = "helm_release", value_name = "SOURCE")]
    sources: Vec<PathBuf>,

    /// Take in the Compose services of this profile; may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "helm_release")]
    profile: Vec<String>,

    /// A release that Helm has installed in the current cluster
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with = "sources")]
    helm_release: Option<String>,

    /// Where the release's chart is: the URL of its repository or registry, or its folder or archive
    #[arg(long, value_name = "SOURCE", requires = "helm_release")]
    chart: Option<String>,

    /// The project's name [default: the source's]
    #[arg(long)]
    name: Option<String>,

    /// Write the project to this new file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn absolute(path: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(path).map_err(Failure::on("find", path))?;
    Ok(paths::normalised(&absolute))
}

fn failure(problem: Diagnostic) -> Failure {
    Diagnostics(vec![problem]).into()
}

impl Import {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        if let Some(file) = self
            .output
            .as_ref()
            .filter(|file| file.symlink_metadata().is_ok())
        {
            return Err(Failure::of(
                Code::File,
                format!("{} exists already; name another file", file.display()),
            ));
        }
        let project_file = absolute(self.output.as_deref().unwrap_or(Path::new("-")))?;
        let home = project_file.parent().unwrap_or(&project_file);
        let converted = match &self.helm_release {
            Some(release) => self.release(app, release, home).await?,
            None => self.files(app, home)?,
        };
        if let Some(file) = &self.output {
            files::write(file, &converted.yaml)?;
        }
        if app.output.is_json() {
            app.output.json(json!(converted));
            return Ok(Exit::Done);
        }
        if self.output.is_none() {
            app.output.document(&converted.yaml);
        }
        converted
            .notes
            .iter()
            .for_each(|note| app.output.warn(&note.to_string()));
        let instances = count(converted.instances, "instance");
        let notes = count(converted.notes.len(), "note");
        let summary = format!("Converted {instances}, with {notes}. Next: `lodestate validate`.");
        app.output.say(Text::of(text::PLAIN, summary));
        Ok(Exit::Done)
    }

    fn files(&self, app: &App, home: &Path) -> Result<Conversion> {
        let first = self.sources.first().map_or(Path::new(""), PathBuf::as_path);
        let bytes = Disk.read(first).map_err(Failure::on("read", first))?;
        let stem = first.file_stem().unwrap_or_default().to_string_lossy();
        if self.sources.len() == 1 && !stem.contains("compose") && !compose::is_compose(&bytes) {
            let name = self.name.as_deref().unwrap_or(&stem);
            return highstate::convert(&first.to_string_lossy(), &bytes, name, &app.registry)
                .map_err(failure);
        }
        let paths = self.sources.iter().map(|it| absolute(it));
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let invocation = compose::Invocation {
            paths: &paths.collect::<Result<Vec<_>>>()?,
            profiles: &self.profile,
            name: self.name.as_deref(),
            environment: environment.collect(),
            home,
            files: &Disk,
        };
        compose::convert(&invocation).map_err(failure)
    }

    async fn release(&self, app: &App, release: &str, home: &Path) -> Result<Conversion> {
        let is_name = |it: &str| it.split('.').all(names::is_label);
        let Some((namespace, name)) = release
            .split_once('/')
            .filter(|(a, b)| is_name(a) && is_name(b))
        else {
            return Err(Failure::of(
                Code::Usage,
                "--helm-release takes NAMESPACE/NAME, as `helm list --all-namespaces` shows them",
            ));
        };
        let options = app.options();
        app.output.mask_with(&options.masker);
        let reading = lodestate_engine::helm_release(
            &options,
            progress::events(&app.output),
            namespace,
            name,
        );
        let revisions = progress::during(&app.output, "Reading", reading).await?;
        let location = match &self.chart {
            Some(url) if url.contains("://") => url.clone(),
            Some(path) => absolute(path.as_ref())?.to_string_lossy().into_owned(),
            None => {
                let chart = revisions
                    .last()
                    .and_then(|it| it["chart"]["metadata"]["name"].as_str());
                let message = format!(
                    "Helm does not record where the chart `{}` is from: give --chart with the URL of its \
                     repository or registry, or with its folder",
                    chart.unwrap_or_default()
                );
                return Err(Failure::of(Code::Usage, message));
            }
        };
        let source = helm_release::ChartSource {
            location: &location,
            home,
            files: &Disk,
        };
        helm_release::convert(&revisions, self.name.as_deref(), &source).map_err(failure)
    }
}
