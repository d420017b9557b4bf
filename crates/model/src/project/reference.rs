//! The syntax of references: `${{ instance.output.field[0]["a.key"] }}`.

use std::{fmt, ops::Range};

use serde_json::Value;

/// The roots of references that are not instances, which therefore cannot have these names.
pub const RESERVED: [&str; 7] = [
    "vars", "secrets", "args", "inputs", "each", "project", "env",
];

/// The start of a reference in some text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    /// Where the name of the instance, or the reserved word, is. For `parent/child` that
    /// is the parent.
    pub root: Range<usize>,
    /// The name that follows, such as that of an output or a var.
    pub field: Option<String>,
}

/// One step from a value to a part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Field(String),
    Index(usize),
}

/// A name and the steps from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub root: String,
    pub steps: Vec<Step>,
}

/// A part of a scalar.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// A reference, and how it is written, braces included.
    Reference(Reference, &'a str),
}

/// Why some text is not a reference.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Malformed<'a> {
    pub written: &'a str,
    pub reason: &'static str,
}

pub(crate) const OPEN: &str = "${{";
const CLOSE: &str = "}}";
const ESCAPE: char = '$';

impl Step {
    /// The part of `value` that it leads to.
    pub(crate) fn of<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Field(name) => value.get(name),
            Self::Index(index) => value.get(index),
        }
    }
}

impl Reference {
    /// Parses a path that stands alone, without braces.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        match Self::parse_start(text.trim())? {
            (reference, "") => Ok(reference),
            _ => Err("only `.name`, `[0]` and `[\"key\"]` may follow a name"),
        }
    }

    /// The path at the start of `text`, and what follows it.
    pub(crate) fn parse_start(text: &str) -> Result<(Self, &str), &'static str> {
        let (root, mut rest) = name(text).ok_or("it must start with a name")?;
        let mut steps = Vec::new();
        while let Some((step, after)) = step(rest)? {
            steps.push(step);
            rest = after;
        }
        Ok((
            Self {
                root: root.to_owned(),
                steps,
            },
            rest,
        ))
    }

    /// Parses what is wired to an input. Braces around the path are not needed, and do no harm.
    pub(crate) fn parse_wire(text: &str) -> Option<Self> {
        let path = text
            .strip_prefix(OPEN)
            .and_then(|rest| rest.strip_suffix(CLOSE))
            .unwrap_or(text);
        Self::parse(path).ok()
    }

    /// Whether it starts with a reserved word, and not with the name of an instance.
    pub(crate) fn is_reserved(&self) -> bool {
        RESERVED.contains(&self.root.as_str())
    }

    /// The name that follows the root, such as an instance's output.
    pub(crate) fn first_field(&self) -> Option<&str> {
        match self.steps.first() {
            Some(Step::Field(name)) => Some(name),
            _ => None,
        }
    }

    /// The root and the first `count` steps, as they would be written.
    pub(crate) fn prefix(&self, count: usize) -> String {
        self.steps
            .iter()
            .take(count)
            .fold(self.root.clone(), |text, step| format!("{text}{step}"))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.root)?;
        self.steps.iter().try_for_each(|step| step.fmt(formatter))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(field) if matches!(name(field), Some((_, ""))) => {
                write!(formatter, ".{field}")
            }
            Self::Field(key) => write!(
                formatter,
                "[\"{}\"]",
                key.replace('\\', "\\\\").replace('"', "\\\"")
            ),
            Self::Index(index) => write!(formatter, "[{index}]"),
        }
    }
}

/// Splits a scalar into text and references. `$${{` is the text `${{`.
pub(crate) fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, Malformed<'_>> {
    let mut pieces = Vec::new();
    while let Some(start) = text.find(OPEN) {
        let (before, from) = text.split_at(start);
        let inside = &from[OPEN.len()..];
        if let Some(before) = before.strip_suffix(ESCAPE) {
            pieces.extend([Piece::Text(before), Piece::Text(OPEN)]);
            text = inside;
            continue;
        }
        let malformed = |reason| match from.find(CLOSE) {
            Some(end) => Malformed {
                written: &from[..end + CLOSE.len()],
                reason,
            },
            None => Malformed {
                written: OPEN,
                reason: "its `}}` is missing",
            },
        };
        let (reference, rest) = Reference::parse_start(inside.trim_start()).map_err(malformed)?;
        let rest = rest.trim_start().strip_prefix(CLOSE);
        text = rest.ok_or_else(|| malformed("it is a path, with no operators or functions"))?;
        pieces.extend([
            Piece::Text(before),
            Piece::Reference(reference, &from[..from.len() - text.len()]),
        ]);
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Ok(pieces)
}

/// Whether `text` is one reference and nothing else.
pub fn is_lone_reference(text: &str) -> bool {
    matches!(pieces(text).as_deref(), Ok([Piece::Reference(..)]))
}

/// The start of each reference in `text`, also of one whose rest is malformed. An editor
/// needs that: it sees text that is half typed, and YAML source in which quotes are
/// escaped.
pub fn mentions(text: &str) -> impl Iterator<Item = Mention> {
    let openings = text
        .match_indices(OPEN)
        .filter(|(start, _)| !text[..*start].ends_with(ESCAPE));
    openings.filter_map(|(start, _)| {
        let path = text[start + OPEN.len()..].trim_start();
        let (root, rest) = name(path)?;
        let field = match step(rest) {
            Ok(Some((Step::Field(field), _))) => Some(field),
            _ => None,
        };
        let start = text.len() - path.len();
        Some(Mention {
            root: start..start + top_instance(root).len(),
            field,
        })
    })
}

/// The instance that a wire such as `api.service` comes from, and the output that it
/// names. For `parent/child` the instance is the parent.
pub fn wire_source(text: &str) -> Option<(String, Option<String>)> {
    let reference = Reference::parse_wire(text)?;
    Some((
        top_instance(&reference.root).to_owned(),
        reference.first_field().map(str::to_owned),
    ))
}

fn top_instance(name: &str) -> &str {
    name.split_once('/').map_or(name, |(parent, _)| parent)
}

/// The step at the start of `text`, if there is one, and what follows it.
fn step(text: &str) -> Result<Option<(Step, &str)>, &'static str> {
    if let Some(after) = text.strip_prefix('.') {
        let (field, after) = name(after).ok_or("a name must follow each `.`")?;
        Ok(Some((Step::Field(field.to_owned()), after)))
    } else if let Some(after) = text.strip_prefix('[') {
        subscript(after)
            .map(Some)
            .ok_or("`[…]` holds a number or a key in quotes")
    } else {
        Ok(None)
    }
}

fn name(text: &str) -> Option<(&str, &str)> {
    let ends =
        |character: char| !character.is_alphanumeric() && !matches!(character, '-' | '_' | '/');
    Some(text.split_at(text.find(ends).unwrap_or(text.len()))).filter(|(name, _)| !name.is_empty())
}

/// What follows a `[`, up to and with its `]`.
fn subscript(text: &str) -> Option<(Step, &str)> {
    let mut characters = text.chars();
    let Some(quote @ ('"' | '\'')) = characters.next() else {
        let (digits, rest) = text.split_once(']')?;
        return Some((
            Step::Index(digits.parse().ok().filter(|_| !digits.starts_with('+'))?),
            rest,
        ));
    };
    let mut key = String::new();
    loop {
        match characters.next()? {
            '\\' => key.push(characters.next()?),
            end if end == quote => {
                return Some((Step::Field(key), characters.as_str().strip_prefix(']')?));
            }
            other => key.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn text_splits_into_references_and_literals() {
        let path = Reference {
            root: "a".into(),
            steps: vec![
                Step::Field("b".into()),
                Step::Index(0),
                Step::Field("c.}}".into()),
            ],
        };
        assert_eq!(
            pieces("x${{a.b[0]['c.}}'] }}$${{ y }}").unwrap(),
            [
                Piece::Text("x"),
                Piece::Reference(path, "${{a.b[0]['c.}}'] }}"),
                Piece::Text("${{"),
                Piece::Text(" y }}")
            ]
        );
    }

    #[test]
    fn what_is_not_a_path_is_refused() {
        let huge = "${{ a[99999999999999999999] }}";
        for text in [
            "${{",
            "${{}}",
            "${{ a",
            "${{ a. }}",
            "${{ a[-1] }}",
            "${{ a[\"b] }}",
            "${{ a | b }}",
            huge,
        ] {
            assert!(pieces(text).is_err(), "{text}");
        }
    }

    #[test]
    fn mentions_include_references_that_are_not_finished() {
        let text = "${{ a.b }} $${{ c }} ${{vars['d.e']}} ${{ f/g | h }} ${{ }} ${{ vars.i";
        let found: Vec<_> = mentions(text)
            .map(|mention| (&text[mention.root], mention.field))
            .collect();
        let field = |name: &str| Some(name.to_owned());
        assert_eq!(
            found,
            [
                ("a", field("b")),
                ("vars", field("d.e")),
                ("f", None),
                ("vars", field("i"))
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_parses_prints_as_the_same_path(parts in prop::collection::vec(prop::sample::select(vec![
            "${{", "${{ a", "}}", " }}", "$", "{", "}", ".", ".b", "[", "]", "[0]", "[\"", "\"]", "['", "']", "\\",
            " ", "\n", "é", "😀", "-", "/", "7",
        ]), 0..10)) {
            let text = parts.concat();
            match pieces(&text) {
                Ok(pieces) => for piece in pieces {
                    if let Piece::Reference(reference, written) = piece {
                        let root = top_instance(&reference.root);
                        prop_assert!(mentions(&text).any(|mention| text[mention.root] == *root));
                        prop_assert!(text.contains(written));
                        prop_assert_eq!(Reference::parse(&reference.to_string()), Ok(reference));
                    }
                },
                Err(malformed) => prop_assert!(text.contains(malformed.written)),
            }
        }
    }
}
