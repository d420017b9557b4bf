//! Objects outside Kubernetes: a unit that declares them, and the provider that keeps them.
//!
//! The provider only reads and writes. Planning, ownership, state and pruning are the engine's.

use std::{fs, io::ErrorKind, path::PathBuf};

use lodestate::{
    Context, FilePath, Key, Meta, Mode, Object, SecretText, Target, Unit,
    provider::{BoxFuture, Error, Provider, Result, Stored},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::team::Team;

pub(crate) const PROVIDER: &str = "acme-folder";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The folder for the cards.
    folder: FilePath,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Inputs {
    /// The teams to list.
    #[serde(default)]
    teams: Vec<Team>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {}

pub(crate) struct DirectoryUnit;

impl Unit for DirectoryUnit {
    const META: Meta = Meta::new(
        "acme.directory.v1",
        "Team directory",
        "A JSON card for each team, in a folder.",
    )
    .shown("Acme", "folder")
    .connects();
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> lodestate::Result<Outputs> {
        let settings = json!({"folder": args.folder}).to_string();
        let target = Target::new(
            PROVIDER,
            &cx.name(),
            "the directory",
            SecretText::new(settings),
        );
        cx.provide(&target);
        for team in inputs.teams {
            let card = json!({
                "apiVersion": "acme.example/v1",
                "kind": "Card",
                "metadata": {"name": team.name},
                "spec": {"contact": team.contact},
            });
            cx.add(Object::new(&target, Mode::Own, card));
        }
        Ok(Outputs {})
    }
}

pub(crate) struct Folder;

#[derive(Serialize, Deserialize)]
struct Card {
    spec: Value,
    owners: Vec<String>,
}

impl Provider for Folder {
    fn read<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Stored>>> {
        Box::pin(async move {
            let path = path(target, key)?;
            match fs::read(&path) {
                Ok(bytes) => {
                    let Card { spec, owners } = serde_json::from_slice(&bytes)?;
                    Ok(Some(Stored::new(spec, owners)))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Err(error) => Err(Error::new(error).about(path.display())),
            }
        })
    }

    fn write<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
        _before: Option<&'a Stored>,
        after: Option<&'a Stored>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let path = path(target, key)?;
            let written = match after.cloned() {
                Some(Stored { spec, owners, .. }) => {
                    let card = serde_json::to_vec_pretty(&Card { spec, owners })?;
                    fs::create_dir_all(path.with_file_name(""))
                        .and_then(|()| fs::write(&path, card))
                }
                None => fs::remove_file(&path),
            };
            written.map_err(|error| Error::new(error).about(path.display()))
        })
    }
}

fn path(target: &Target, key: &Key) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Settings {
        folder: PathBuf,
    }
    let Settings { folder } = serde_json::from_str(target.credentials.expose())?;
    Ok(folder.join(format!("{}.json", key.name)))
}
