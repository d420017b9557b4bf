//! The graph as it is written, errors or not.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexSet;
use serde::Serialize;
use ts_rs::TS;

/// What `graph` and the designer draw.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The project's name, if it has a valid one.
    pub name: Option<String>,
    /// The names of its environments.
    pub environments: Vec<String>,
    /// The absolute path of every file that was read, the main one first.
    pub files: Vec<PathBuf>,
    /// Every instance. Siblings are in file order, and children come after their composite.
    pub instances: Vec<OutlineInstance>,
    pub(super) edges: Vec<Edge>,
    /// Instances, each with the members of a `forEach` that it depends on.
    pub(super) after: Vec<(String, Arc<[String]>)>,
}

impl Outline {
    /// What each instance needs of its siblings.
    pub fn edges(&self) -> Vec<Edge> {
        let to_members = self.after.iter().flat_map(|(to, members)| {
            members.iter().map(|from| Edge {
                from: from.clone(),
                output: None,
                to: to.clone(),
                input: None,
                sort: EdgeSort::DependsOn,
            })
        });
        let all = self.edges.iter().cloned().chain(to_members);
        Vec::from_iter(IndexSet::<Edge>::from_iter(all))
    }
}

/// An instance of a unit or a composite.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OutlineInstance {
    /// Its full name, such as `orders/worker-mail`.
    pub name: String,
    /// Its key under `instances`, such as `worker`.
    pub key: String,
    /// The full name of the composite that it is a child of.
    pub parent: Option<String>,
    /// Its type id as written; empty if it has none.
    #[serde(rename = "type")]
    pub type_id: String,
    /// Whether that type is a composite.
    pub composite: bool,
    /// False if `when` or an empty `forEach` leaves it out.
    pub enabled: bool,
    /// The absolute path of the file that holds it.
    pub file: PathBuf,
    /// The line of its key, from 1.
    pub line: usize,
}

/// One instance's need of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Wire")]
#[non_exhaustive]
pub struct Edge {
    /// The full name of the instance that comes first.
    pub from: String,
    /// The output that is used, if one is named or was found.
    pub output: Option<String>,
    /// The full name of the instance that needs it.
    pub to: String,
    /// The input that is filled; none for a reference or `dependsOn`.
    pub input: Option<String>,
    /// How it is written.
    pub sort: EdgeSort,
}

/// How an edge is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum EdgeSort {
    /// Under the instance's `inputs`.
    Input,
    /// Under `defaults`.
    Default,
    /// As `${{ … }}` in the instance's args.
    Reference,
    /// Under the instance's `dependsOn`.
    DependsOn,
}
