//! Files and places in them.

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

/// The text of a file, or of a value on the command line.
pub(crate) struct Source {
    /// What the user would call it.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
    /// For a shared composite's file, the folder outside of which it sees nothing.
    pub seal: OnceLock<PathBuf>,
    line_starts: OnceLock<Vec<usize>>,
    /// Credentials written in the open, which no excerpt may show.
    concealed: Mutex<Vec<Range<usize>>>,
    /// Those that its text alone gives away, once an excerpt has needed them.
    pub credentials: OnceLock<Option<Vec<Range<usize>>>>,
}

/// A stretch of a [`Source`].
#[derive(Clone)]
pub(crate) struct Span {
    pub source: Arc<Source>,
    start: u32,
    end: u32,
}

impl Source {
    pub(crate) fn new(name: &str, path: &Path, text: String) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            path: path.to_owned(),
            text,
            seal: OnceLock::new(),
            line_starts: OnceLock::new(),
            concealed: Mutex::default(),
            credentials: OnceLock::new(),
        })
    }

    /// The stretches that [`Span::conceal`] was called for.
    pub(crate) fn concealed(&self) -> Vec<Range<usize>> {
        self.concealed.lock().clone()
    }

    /// Where its relative paths start.
    pub(crate) fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub(crate) fn span(self: &Arc<Self>, bytes: Range<usize>) -> Span {
        let offset = |at| u32::try_from(self.text.floor_char_boundary(at)).unwrap_or_default();
        Span {
            source: self.clone(),
            start: offset(bytes.start),
            end: offset(bytes.end.max(bytes.start)),
        }
    }
}

impl Span {
    /// The folder of the shared composite that it is in, if it is in one.
    pub(crate) fn seal(&self) -> Option<&Path> {
        self.source.seal.get().map(PathBuf::as_path)
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The line that it starts on, from 1.
    pub(crate) fn line(&self) -> usize {
        self.line_starts()
            .partition_point(|start| *start <= self.range().start)
    }

    /// The column that it starts at, in characters from 1.
    pub(crate) fn column(&self) -> usize {
        self.source.text[self.line_start()..self.range().start]
            .chars()
            .count()
            + 1
    }

    /// The part of it that reads `text`, or else all of it.
    pub(crate) fn narrow(&self, text: &str) -> Self {
        let found = self.source.text[self.range()]
            .find(text)
            .map(|at| self.range().start + at);
        found.map_or_else(
            || self.clone(),
            |start| self.source.span(start..start + text.len()),
        )
    }

    /// Keeps its text out of every excerpt.
    pub(crate) fn conceal(&self) {
        self.source.concealed.lock().push(self.range());
    }

    /// The offset and the text of the line that it starts on, credentials included.
    pub(crate) fn first_line(&self) -> (usize, &str) {
        let start = self.line_start();
        let line = self.source.text[start..].lines().next();
        (start, line.unwrap_or_default())
    }

    fn line_start(&self) -> usize {
        self.line_starts()[self.line() - 1]
    }

    fn line_starts(&self) -> &[usize] {
        let breaks = || self.source.text.match_indices('\n').map(|(at, _)| at + 1);
        self.source
            .line_starts
            .get_or_init(|| std::iter::once(0).chain(breaks()).collect())
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.source.name == other.source.name && self.range() == other.range()
    }
}

impl Eq for Span {}

impl fmt::Debug for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}:{}:{}",
            self.source.name,
            self.line(),
            self.column()
        )
    }
}
