//! Errors that point at a line of a file.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;
use ts_rs::TS;

use super::excerpt;
use crate::yaml::Span;

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    /// The instance that it is about.
    pub instance: Option<String>,
    /// The field under that instance, such as `["args", "container", "port"]`.
    pub path: Vec<String>,
    /// Where it is.
    pub location: Option<Location>,
    #[serde(skip)]
    marks: Vec<Mark>,
}

/// A place to underline. The one without a label is the error itself.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Mark {
    span: Span,
    label: Option<String>,
}

impl Diagnostic {
    /// A diagnostic that points nowhere.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: None,
            location: None,
            instance: None,
            path: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Says what to do about it.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    pub(crate) fn at(mut self, span: &Span) -> Self {
        self.location = Some(Location {
            file: span.source.name.clone(),
            line: span.line(),
            column: span.column(),
        });
        self.mark(span, None)
    }

    /// Shows another place that has a part in it.
    pub(crate) fn also(self, span: &Span, label: impl Into<String>) -> Self {
        self.mark(span, Some(label.into()))
    }

    /// Names the field under the instance that it is about.
    pub(crate) fn about(self, path: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            path: path.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// The place that it points at.
    pub(crate) fn span(&self) -> Option<&Span> {
        self.marks.first().map(|mark| &mark.span)
    }

    /// The same for diagnostics that say the same about the same places.
    pub(crate) fn fingerprint(&self) -> String {
        format!("{} {:?}", self.message, self.marks)
    }

    fn mark(mut self, span: &Span, label: Option<String>) -> Self {
        if self.marks.iter().all(|mark| mark.span != *span) {
            self.marks.push(Mark {
                span: span.clone(),
                label,
            });
        }
        self
    }

    /// The diagnostic with its source lines, for a terminal.
    pub fn render(&self, color: bool) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        for Mark { span, label } in &self.marks {
            let (line, range) = excerpt::of(span);
            let annotation = match label {
                Some(label) => AnnotationKind::Context.span(range).label(label.clone()),
                None => AnnotationKind::Primary
                    .span(range)
                    .label(self.instance.as_ref().map(|name| format!("in `{name}`"))),
            };
            let snippet = Snippet::source(line)
                .line_start(span.line())
                .path(&span.source.name);
            group = group.element(snippet.annotation(annotation));
        }
        let group = group.elements(self.help.iter().map(|help| Level::HELP.message(help)));
        if color {
            Renderer::styled()
        } else {
            Renderer::plain()
        }
        .render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    /// One line, without the source: `file:line:column: message; help`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Location { file, line, column }) = &self.location {
            write!(formatter, "{file}:{line}:{column}: ")?;
        }
        formatter.write_str(&self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(formatter, "; {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// Everything that is wrong with a project, in file order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    /// Whether nothing is wrong.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every diagnostic with its source lines, for a terminal.
    pub fn render(&self, color: bool) -> String {
        self.0
            .iter()
            .map(|diagnostic| diagnostic.render(color))
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}
