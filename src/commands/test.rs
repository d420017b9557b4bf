use std::{
    fs, io,
    path::{Path, PathBuf},
};

use lodestate_engine::{Checkouts, Code, Rendered, Staged};
use lodestate_model::{
    Masker, Port, paths,
    project::{self, Description, LoadOptions},
};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    files,
    show::manifest,
    text::{self, Text, count},
};

/// What a snapshot has for a value that is new in every render.
const RANDOM: &str = "(random)";

/// Compare what composites render with their snapshots, with no cluster
///
/// Each entry under a composite's `tests` gives it args. Its snapshot is in the folder
/// `snapshots`, beside the composite's file.
#[derive(clap::Args)]
pub(crate) struct Test {
    /// A file or folder of composites, which are sealed as if they came from git [default: the
    /// project's composites, or with no project those in this folder]
    path: Option<PathBuf>,

    /// Write the snapshots that are missing or differ
    #[arg(short, long)]
    update: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Passed,
    Updated,
    Failed,
}

impl Outcome {
    fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Updated => "updated",
            Self::Failed => "failed",
        }
    }
}

impl Test {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.load_options()?;
        let project = app.file().ok().filter(|_| self.path.is_none());
        options.has_no_project = project.is_none();
        let file = project.or(self.path.clone()).or(app.flags.file.clone());
        let file = options.current_dir.join(file.unwrap_or_default());
        let file = paths::normalised(&file);
        let mut loaded =
            project::load(&file, &options, app.registry.clone(), &Checkouts::of(&file));
        if options.has_no_project {
            loaded.tests.retain(|it| it.file.starts_with(&file));
        }
        // A composite that cannot be read has no tests that could fail.
        let is_about_instance = |it: &project::Diagnostic| it.instance.is_some();
        if !loaded.diagnostics.0.iter().all(is_about_instance)
            || (loaded.tests.is_empty() && !loaded.diagnostics.is_empty())
        {
            return Err(loaded.diagnostics.into());
        }
        if loaded.tests.is_empty() {
            let message =
                "no composite here has `tests`. Add one, as in `tests: {plain: {args: {…}}}`";
            return Err(Failure::of(Code::NotFound, message));
        }

        let catalog = loaded.catalog();
        let mut results = Vec::new();
        for test in &loaded.tests {
            let options = LoadOptions {
                test: Some(test.clone()),
                ..options.clone()
            };
            let snapshot = paths::relative(&test.snapshot, &options.current_dir);
            let title = format!("{}: {}", test.composite, test.name);
            let mut result =
                json!({"composite": test.composite, "name": test.name, "snapshot": snapshot});
            let outcome = match render(app, &file, &options, &test.name).await {
                Ok(objects) => {
                    let composite = catalog.find(&test.composite).ok();
                    let rendered = composite.map(outputs).unwrap_or_default() + &objects;
                    let (outcome, diff) = self.compare(&test.snapshot, &rendered)?;
                    app.output
                        .say(line(&title, outcome, &snapshot, diff.as_deref()));
                    result["diff"] = json!(diff);
                    outcome
                }
                Err(failure) if failure.is_interrupted() => return Err(failure),
                Err(failure) => {
                    app.output.say(Text::of(text::BAD, format!("✗ {title}")));
                    result["error"] = failure.show(&app.output);
                    Outcome::Failed
                }
            };
            result["outcome"] = outcome.word().into();
            results.push((outcome, result));
        }

        let of = |wanted| results.iter().filter(|it| it.0 == wanted).count();
        let all = [Outcome::Passed, Outcome::Updated, Outcome::Failed].into_iter();
        let tally = all.filter(|it| of(*it) > 0);
        let tally = Vec::from_iter(tally.map(|it| format!("{} {}", of(it), it.word())));
        let summary = format!("{}: {}.", count(results.len(), "test"), tally.join(", "));
        let all = Vec::from_iter(results.iter().map(|it| &it.1));
        app.output
            .result(json!({"tests": all}), || Text::of(text::PLAIN, summary));
        Ok(match of(Outcome::Failed) {
            0 => Exit::Done,
            _ => Exit::Failed,
        })
    }

    /// With a failure comes the diff, unless there is no snapshot.
    fn compare(&self, snapshot: &Path, rendered: &str) -> Result<(Outcome, Option<String>)> {
        let old = match fs::File::open(snapshot).and_then(files::read_text) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(Failure::on("read", snapshot))?),
        };
        // Git may have checked it out with CRLF.
        let old = old.map(|it| it.replace("\r\n", "\n"));
        if old.as_deref().map(str::trim_end) == Some(rendered.trim_end()) {
            return Ok((Outcome::Passed, None));
        }
        if self.update {
            fs::create_dir_all(snapshot.with_file_name(""))
                .and_then(|()| Staged::new(snapshot, rendered)?.commit())
                .map_err(Failure::on("write", snapshot))?;
            return Ok((Outcome::Updated, None));
        }
        let diff = |old: String| {
            TextDiff::from_lines(old.as_str(), rendered)
                .unified_diff()
                .to_string()
        };
        Ok((Outcome::Failed, old.map(diff)))
    }
}

/// A comment for each of its outputs, since its users need those as much as its objects.
fn outputs(composite: &Description) -> String {
    let line = |port: &Port| match &port.entity {
        Some(entity) => format!("# output {}: {}\n", port.name, entity.id),
        None => format!("# output {}\n", port.name),
    };
    composite.outputs.iter().map(line).collect()
}

/// The objects of the instance `name`. It renders twice, to find what is random in them.
async fn render(app: &App, file: &Path, options: &LoadOptions, name: &str) -> Result<String> {
    let mut settings = app.options();
    settings.is_for_snapshot = true;
    let folder = file.parent().filter(|_| file.is_file()).unwrap_or(file);
    settings.sealed_folder = options.has_no_project.then(|| folder.to_owned());
    let once = async || -> Result<Vec<Rendered>> {
        let session = app.session_on(file, options.clone(), settings.clone())?;
        let mut objects = session.render().await?;
        objects.retain(|it| it.instance.split('/').next() == Some(name));
        Ok(objects)
    };
    let mut objects = once().await?;
    for (one, other) in objects.iter_mut().zip(once().await?) {
        blank_differences(&mut one.manifest, &other.manifest);
    }
    // Each object has lost its own secrets. What is left may equal another's only by chance.
    app.output.mask_with(&Masker::default());
    Ok(objects.iter().map(manifest::document).collect())
}

fn blank_differences(one: &mut Value, other: &Value) {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => {
            one.values_mut()
                .zip(other.values())
                .for_each(|(one, other)| blank_differences(one, other));
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            one.iter_mut()
                .zip(other)
                .for_each(|(one, other)| blank_differences(one, other));
        }
        (one, other) if one != other => *one = RANDOM.into(),
        _ => {}
    }
}

fn line(title: &str, outcome: Outcome, snapshot: &str, diff: Option<&str>) -> Text {
    let mut text = Text::default();
    let (style, mark, remark) = match (outcome, diff) {
        (Outcome::Passed, _) => (text::GOOD, "✓", String::new()),
        (Outcome::Updated, _) => (text::YELLOW, "~", format!("  wrote {snapshot}")),
        (Outcome::Failed, None) => (
            text::BAD,
            "✗",
            format!("  {snapshot} is missing; --update writes it"),
        ),
        (Outcome::Failed, Some(_)) => (
            text::BAD,
            "✗",
            format!("  differs from {snapshot}; --update accepts that"),
        ),
    };
    text.add(style, format!("{mark} "))
        .add(text::PLAIN, title)
        .line(text::DIM, remark);
    for line in diff.unwrap_or_default().lines() {
        let style = match line.chars().next() {
            Some('+') => text::GREEN,
            Some('-') => text::RED,
            Some('@') => text::DIM,
            _ => text::PLAIN,
        };
        text.line(style, format!("    {line}"));
    }
    text
}
