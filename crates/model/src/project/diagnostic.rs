//! Errors that point at a line of a file.

use std::fmt;

use serde::Serialize;

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Location {
    /// The file, as the user would name it.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
}

/// One thing that is wrong with a project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    /// Where it is.
    pub location: Option<Location>,
    /// The instance that it is about.
    pub instance: Option<String>,
    /// The field under that instance, such as `["args", "container", "port"]`.
    pub path: Vec<String>,
}

impl Diagnostic {
    /// A diagnostic that points nowhere.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, location: None, instance: None, path: Vec::new() }
    }

    /// The diagnostic with its source lines, for a terminal.
    pub fn render(&self, _color: bool) -> String {
        format!("error: {}", self.message)
    }
}

/// Everything that is wrong with a project, in file order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered: Vec<_> = self.0.iter().map(|diagnostic| diagnostic.render(false)).collect();
        formatter.write_str(&rendered.join("\n"))
    }
}

impl std::error::Error for Diagnostics {}
