//! A plan file: JSON with names, flags, vars and digests. It has no manifest and no secret.

use std::collections::BTreeMap;

use lodestate_model::names;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    code::Code,
    error::{Error, Result},
    options::{Options, Permit},
    plan::terms::Terms,
    state::Stamp,
};

/// The field that tells a plan file from any other JSON. It has the version that wrote it.
const MARK: &str = "lodestatePlan";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A plan that has been put aside for a later apply.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    /// The project's id.
    pub(super) project: String,
    /// The project's main file, from the folder that the plan was made in.
    pub file: String,
    /// Its environment.
    pub environment: Option<String>,
    /// The `--var` values, but for those that may be credentials.
    pub vars: Vec<(String, String)>,
    /// The names of those.
    pub(super) private_vars: Vec<String>,
    pub(super) is_destroy: bool,
    pub(super) flags: Flags,
    pub(super) state: Stamp,
    /// The lineage that it would write state with.
    pub(super) lineage: String,
    pub(super) salt: String,
    /// A digest of each, by what a message calls it.
    pub(super) inputs: BTreeMap<String, String>,
    pub(super) downloads: BTreeMap<String, String>,
    pub(super) terms: Terms,
}

/// The options that decide what a plan does.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Flags {
    targets: Vec<String>,
    adopt: Permit,
    replace: Permit,
    delete_data: Permit,
    reset: Permit,
    reset_vars: bool,
    repin: bool,
}

impl Flags {
    pub(super) fn of(options: &Options) -> Self {
        Self {
            targets: options.targets.clone(),
            adopt: options.adopt.clone(),
            replace: options.replace.clone(),
            delete_data: options.delete_data.clone(),
            reset: options.reset.clone(),
            reset_vars: options.reset_vars,
            repin: options.repin,
        }
    }
}

impl SavedPlan {
    /// Whether `text` is that of a plan file, sound or not.
    pub fn is_one(text: &str) -> bool {
        text.contains(&format!("\"{MARK}\""))
    }

    /// Reads a plan file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::of(Code::InvalidPlan, why)
                .advise("`lodestate plan --out FILE` makes one. A project file is named with -f")
        };
        let file: Value = serde_json::from_str(text).map_err(|error| match Self::is_one(text) {
            true => invalid(&format!("it is damaged at line {}", error.line())),
            false => invalid("it is not a plan file"),
        })?;
        match file[MARK].as_str() {
            Some(VERSION) => {}
            Some(other) => {
                return Err(invalid(&format!(
                    "it was made by Lodestate {other}, and this is {VERSION}"
                )));
            }
            None => return Err(invalid("it is not a plan file")),
        }
        if file["checksum"] != names::digest(&file["plan"]) {
            return Err(invalid("it is damaged, or has been edited"));
        }
        Self::deserialize(&file["plan"])
            .map_err(|_| invalid("it was made by another build of Lodestate"))
    }

    /// The text of its file.
    pub fn text(&self) -> Result<String> {
        let plan = serde_json::to_value(self)?;
        let file = json!({MARK: VERSION, "checksum": names::digest(&plan), "plan": plan});
        Ok(format!("{file:#}\n"))
    }

    /// Gives `options` the flags that it was made with.
    pub fn configure(&self, options: &mut Options) {
        let flags = &self.flags;
        options.targets.clone_from(&flags.targets);
        options.adopt = flags.adopt.clone();
        options.replace = flags.replace.clone();
        options.delete_data = flags.delete_data.clone();
        options.reset = flags.reset.clone();
        options.reset_vars = flags.reset_vars;
        options.repin = flags.repin;
    }
}
