use std::{
    fs,
    path::{Path, PathBuf},
};

use lodestate_engine::Code;
use lodestate_model::project::Catalog;
use serde_json::json;

use crate::{
    app::{App, PROJECT_FILE},
    failure::{Exit, Failure, Result},
    files,
    text::{self, Text},
};

const TEMPLATE: &str = include_str!("init.yaml");
const SCHEMA_FILE: &str = "lodestate.schema.json";
const LONGEST_NAME: usize = 40;

/// Write a small working project, and the schema that gives editors completion
#[derive(clap::Args)]
pub(crate) struct Init {
    /// The folder, which is created if need be [default: the current one]
    dir: Option<PathBuf>,

    /// The project's name [default: the folder's]
    #[arg(long)]
    name: Option<String>,
}

impl Init {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let file = match (self.dir, app.flags.file.clone()) {
            (None, Some(file))
                if file
                    .extension()
                    .is_some_and(|it| it == "yaml" || it == "yml") =>
            {
                file
            }
            (dir, flag) => dir.or(flag).unwrap_or_default().join(PROJECT_FILE),
        };
        if file.symlink_metadata().is_ok() {
            return Err(Failure::of(
                Code::File,
                format!("{} exists already; name another folder", file.display()),
            ));
        }
        let absolute = std::path::absolute(&file).map_err(Failure::on("find", &file))?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let name = match self.name {
            Some(name) if label(&name) != name => {
                let rule = format!("up to {LONGEST_NAME} lower-case letters, digits and hyphens");
                return Err(Failure::of(
                    Code::Usage,
                    format!("a name has {rule}; try `{}`", label(&name)),
                ));
            }
            Some(name) => name,
            None => label(&folder.file_name().unwrap_or_default().to_string_lossy()),
        };
        fs::create_dir_all(folder).map_err(Failure::on("create", folder))?;
        let schema = file.with_file_name(SCHEMA_FILE);
        files::write(
            &schema,
            &format!("{}\n", Catalog::of(&app.registry).project_schema()),
        )?;
        files::write(&file, &TEMPLATE.replace("NAME", &name))?;
        let written = json!({"name": name, "file": file.to_string_lossy(), "schema": schema.to_string_lossy()});
        app.output.result(written, || next_steps(&file));
        Ok(Exit::Done)
    }
}

/// The nearest DNS label that starts with a letter.
fn label(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty())
        .collect();
    let joined = words.join("-");
    let label = joined.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    let label = label[..label.len().min(LONGEST_NAME)].trim_end_matches('-');
    if label.is_empty() { "app" } else { label }.to_owned()
}

fn next_steps(file: &Path) -> Text {
    let flag = if file == PROJECT_FILE {
        String::new()
    } else {
        format!(" -f {}", file.display())
    };
    let mut text = Text::default();
    text.add(text::GOOD, "Wrote ").line(
        text::PLAIN,
        format!("{} and {SCHEMA_FILE}. Next:", file.display()),
    );
    for (command, effect) in [
        ("apply --sandbox", "rehearse on a local control plane"),
        (
            "apply          ",
            "deploy to kubectl's current cluster, after you confirm the plan",
        ),
    ] {
        let command = format!("lodestate{flag} {command}");
        text.indent(2)
            .add(text::CYAN, command)
            .line(text::DIM, format!("   # {effect}"));
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_folder_gives_a_valid_name() {
        for (folder, name) in [
            ("My Shop_2", "my-shop-2"),
            ("2024-app", "app"),
            ("магазин", "app"),
            (".x.", "x"),
        ] {
            assert_eq!(super::label(folder), name);
        }
    }
}
