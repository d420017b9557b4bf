//! Where the cards are, kept beside the project so that moving one never touches it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use ts_rs::TS;

use super::disk::Change;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, TS)]
pub(crate) struct Point {
    x: i32,
    y: i32,
}

#[derive(Clone, PartialEq)]
pub(super) struct Positions {
    pub(super) points: BTreeMap<String, Point>,
    file: PathBuf,
    text: Option<String>,
}

impl Positions {
    pub(super) fn read(project: &Path) -> Self {
        let file = project.with_extension("layout.json");
        let mut positions = Self {
            points: BTreeMap::new(),
            text: std::fs::read_to_string(&file).ok(),
            file,
        };
        positions.points = positions.saved().unwrap_or_default();
        positions
    }

    /// The points in the file.
    pub(super) fn saved(&self) -> Result<BTreeMap<String, Point>> {
        serde_json::from_str(self.text.as_deref().unwrap_or("{}")).map_err(|error| {
            Error::new(format!(
                "cannot keep positions in {}: {error}; mend or delete it",
                self.file.display()
            ))
        })
    }

    /// Moves the points of an instance and its children to another name, or without one drops them.
    pub(super) fn rename(&mut self, old: &str, new: Option<&str>) {
        let rename = |(name, point): (String, Point)| match name.strip_prefix(old) {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                Some((format!("{}{rest}", new?), point))
            }
            _ => Some((name, point)),
        };
        self.points = std::mem::take(&mut self.points)
            .into_iter()
            .filter_map(rename)
            .collect();
    }

    /// What to write, a card to a line so that it merges well. A broken file is left for
    /// its owner to mend.
    pub(super) fn change(&self) -> Option<Change> {
        self.saved().ok().filter(|saved| *saved != self.points)?;
        let line = |(name, Point { x, y }): (&String, &Point)| {
            format!("  {}: {{\"x\": {x}, \"y\": {y}}}", json!(name))
        };
        let lines: Vec<_> = self.points.iter().map(line).collect();
        let after = (!lines.is_empty()).then(|| format!("{{\n{}\n}}\n", lines.join(",\n")));
        Some(Change {
            file: self.file.clone(),
            before: self.text.clone(),
            after,
        })
    }
}
