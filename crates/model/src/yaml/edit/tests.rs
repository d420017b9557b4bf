use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::yaml::inline;

fn path(text: &str) -> Vec<Step> {
    text.split('.')
        .map(|step| step.parse().map_or_else(|_| step.into(), Step::Index))
        .collect()
}

fn set(text: &str, at: &str, value: Value) -> String {
    Document::parse(text)
        .unwrap()
        .set(&path(at), value)
        .unwrap()
        .text()
        .to_owned()
}

fn remove(text: &str, at: &str) -> String {
    Document::parse(text)
        .unwrap()
        .remove(&path(at))
        .unwrap()
        .text()
        .to_owned()
}

#[test]
fn a_new_value_takes_the_style_of_its_surroundings() {
    assert_eq!(
        set("a: 1   # one\n", "a", json!("no")),
        "a: \"no\"   # one\n"
    );
    assert_eq!(
        set("a: {b: 1} # one\n", "a.c.d", json!("${{ x }}")),
        "a: {b: 1, c: {d: \"${{ x }}\"}} # one\n"
    );
    assert_eq!(
        set("a: {} # one\n", "a.b", json!(["x", "-f"])),
        "a: # one\n  b: [x, -f]\n"
    );
    assert_eq!(
        set("a:\r\n    b: 1\r\n", "c.d", json!("x\ny\n")),
        "a:\r\n    b: 1\r\nc:\r\n    d: |\r\n        x\r\n        y\r\n"
    );
    assert_eq!(
        set("a:\n- 1\nb: 2", "a.1.c", json!(true)),
        "a:\n- 1\n- c: true\nb: 2"
    );
    assert_eq!(
        set("a: |\n  x\n\n# b\nb: 1\n", "a", json!("z")),
        "a: z\n\n# b\nb: 1\n"
    );
    assert_eq!(set("# only\n", "a", json!(1)), "# only\na: 1\n");
    assert_eq!(set("\u{feff}a: é\n", "b", json!(1)), "\u{feff}a: é\nb: 1\n");
}

#[test]
fn a_removed_entry_takes_its_own_comments_and_no_others() {
    let text = "i:\n  # a\n  a:\n    x: 1 # x\n\n  # b\n  b: 2\n";
    assert_eq!(remove(text, "i.a"), "i:\n  # b\n  b: 2\n");
    assert_eq!(remove(text, "i.b"), "i:\n  # a\n  a:\n    x: 1 # x\n");
    assert_eq!(remove("- a: 1\n  b: 2\n", "0.a"), "- b: 2\n");
    assert_eq!(remove("a: [1, 2, 3] # c\n", "a.2"), "a: [1, 2] # c\n");
    assert_eq!(
        remove("i: # i\n  # old: 1\n\n  # a\n  a: 1\nj: 2\n", "i.a"),
        "i: {} # i\n  # old: 1\n\nj: 2\n"
    );
    assert_eq!(remove("\u{feff}a: 1\nb: 2\n", "a"), "\u{feff}b: 2\n");
}

#[test]
fn an_edit_never_reaches_another_place_through_an_anchor() {
    let text = "a: &x {p: 1, q: 2}\nb: *x\nc:\n  <<: *x\n";
    let refusal = Document::parse(text)
        .unwrap()
        .set(&path("a.p"), json!(3))
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("anchor"), "{refusal}");
    assert_eq!(
        set(text, "b.p", json!(3)),
        "a: &x {p: 1, q: 2}\nb:\n  p: 3\n  q: 2\nc:\n  <<: *x\n"
    );
    assert_eq!(set(text, "c.p", json!(3)), format!("{text}  p: 3\n"));
}

#[test]
fn source_text_goes_out_and_comes_back_with_its_comments() {
    let document = Document::parse("a: # head\n  # first\n  b: 1.10 # tail\nc: {d: 1}\n").unwrap();
    assert_eq!(document.source(&path("a")), "# first\nb: 1.10 # tail");
    let edited = document.set_source(&path("a"), "# new\nb: 1.20\n").unwrap();
    assert_eq!(edited.text(), "a: # head\n  # new\n  b: 1.20\nc: {d: 1}\n");
    assert_eq!(
        document
            .set_source(&path("c.d"), "e: 1\nf: 2")
            .unwrap()
            .source(&path("c")),
        "{d: {e: 1, f: 2}}"
    );
    assert!(document.set_source(&path("a"), "b: [").is_err());
}

#[test]
fn a_value_is_typed_only_if_that_loses_no_spelling() {
    let document =
        Document::parse("on: [NO, 007, 1.10, 0x1F, '1', 1, 1.0, True, ~, !!binary aGk=]").unwrap();
    assert_eq!(
        document.value(),
        json!({"on": ["NO", "007", "1.10", "0x1F", "1", 1, 1.0, true, null, "aGk="]})
    );
}

#[test]
fn every_written_scalar_is_rewritten_once() {
    let document =
        Document::parse("a: &x old\nb: *x\nc: {<<: {d: old}, d: old, d: old}\n").unwrap();
    let edited = document
        .rewrite(|_, _, source| Some(source.replace("old", "new")))
        .unwrap();
    assert_eq!(
        edited.text(),
        "a: &x new\nb: *x\nc: {<<: {d: new}, d: new, d: new}\n"
    );
}

#[test]
fn one_of_several_documents_is_edited_alone() {
    let text = "---\na: 1\n---\n- b\n---\n";
    assert!(matches!(
        Document::parse(text),
        Err(EditError::SeveralDocuments)
    ));
    let documents = Document::parse_all(text).unwrap();
    assert_eq!(
        documents[0].set(&path("c"), json!(2)).unwrap().text(),
        "---\na: 1\nc: 2\n---\n- b\n---\n"
    );
    assert_eq!(
        documents[1].set(&path("1"), json!("c")).unwrap().text(),
        "---\na: 1\n---\n- b\n- c\n---\n"
    );
    let single = Document::parse("a: 1\n").unwrap();
    for at in [Vec::new(), path("a")] {
        assert!(matches!(
            single.set_source(&at, text),
            Err(EditError::SeveralDocuments)
        ));
    }
}

#[test]
fn a_long_stretch_of_comments_is_no_obstacle() {
    let text = format!("a:\n{}  b: 1\n", "  # off\n".repeat(2000));
    assert_eq!(set(&text, "a.b", json!(2)), text.replace('1', "2"));
}

#[test]
fn a_syntax_error_names_its_line_without_quoting_it() {
    let error = Document::parse("a: 1\npassword: hunter2: x\n")
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.starts_with("line 2, column 18: this is not valid YAML"),
        "{error}"
    );
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
fn an_alias_bomb_is_refused() {
    let levels: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let error = Document::parse(format!("a0: &a0 x\n{levels}"))
        .err()
        .unwrap();
    assert!(error.to_string().contains("expand to more than"), "{error}");
}

/// Writes a value in a mix of styles, with a comment wherever one can stand.
struct Writer {
    choices: std::vec::IntoIter<u8>,
    /// Each comment, and the path of the entry that it is about.
    comments: Vec<(String, Vec<Step>)>,
}

impl Writer {
    fn pick(&mut self, of: u8) -> u8 {
        self.choices.next().unwrap_or_default() % of
    }

    fn comment(&mut self, path: &[Step], before: &str, after: &str) -> String {
        if self.pick(2) == 0 {
            return String::new();
        }
        let comment = format!("# note {};", self.comments.len());
        self.comments.push((comment.clone(), path.to_vec()));
        format!("{before}{comment}{after}")
    }

    fn block(&mut self, value: &Value, path: &[Step], column: usize) -> String {
        let margin = " ".repeat(column);
        let mut text = String::new();
        for (step, part) in parts(value) {
            let path = [path, std::slice::from_ref(&step)].concat();
            text += if self.pick(4) == 0 { "\n" } else { "" };
            text += &self.comment(&path, &margin, "\n");
            text += &format!(
                "{margin}{}",
                step.key().map_or("-".to_owned(), |key| format!("{key}:"))
            );
            text += &self.body(part, &path, column);
        }
        text
    }

    fn body(&mut self, value: &Value, path: &[Step], column: usize) -> String {
        let nested = !parts(value).is_empty();
        let keyed = path.last().and_then(Step::key).is_some();
        match (self.pick(5), value) {
            (0, _) if nested && !keyed => match self.block(value, path, column + 2) {
                text if text.trim_start().starts_with('#') => format!("\n{text}"),
                text => format!(" {}", text.trim_start()),
            },
            (0, Value::Array(_)) if nested => {
                self.comment(path, " ", "") + "\n" + &self.block(value, path, column)
            }
            (0..=2, _) if nested => {
                self.comment(path, " ", "") + "\n" + &self.block(value, path, column + 3)
            }
            (3, _) if nested => {
                let (open, close) = if value.is_array() {
                    ('[', ']')
                } else {
                    ('{', '}')
                };
                let margin = " ".repeat(column + 2);
                let mut text = format!(" {open}\n");
                for (step, part) in parts(value) {
                    let key = step.key().map(|key| format!("{key}: ")).unwrap_or_default();
                    let comment = self.comment(&[path, &[step]].concat(), " ", "");
                    text += &format!("{margin}{key}{},{comment}\n", inline(part));
                }
                format!("{text}{margin}{close}\n")
            }
            (0 | 1, Value::Null) => self.comment(path, " ", "") + "\n",
            (0..=2, Value::String(_)) => {
                let text = lines::hang(&Style::HANDWRITTEN.block(value), column) + "\n";
                let first_line_end = self.comment(path, " ", "") + "\n";
                format!(" {}", text.replacen('\n', &first_line_end, 1))
            }
            _ => format!(" {}{}\n", inline(value), self.comment(path, "  ", "")),
        }
    }
}

fn parts(value: &Value) -> Vec<(Step, &Value)> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.as_str().into(), field))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (Step::Index(index), item))
            .collect(),
        _ => Vec::new(),
    }
}

fn values() -> impl Strategy<Value = Value> {
    let awkward = &[
        "",
        "no",
        "1.10",
        "a: b",
        "x #y",
        "- z",
        "${{ a.b }}",
        "one\ntwo\n",
        "# no\n  note",
        "é\t\u{85}'\"",
    ];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i16>().prop_map(Value::from),
        proptest::sample::select(awkward).prop_map(Value::from),
        "[ -~\n]{0,6}".prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            maps(inner, 0)
        ]
    })
}

fn maps(values: impl Strategy<Value = Value>, least: usize) -> impl Strategy<Value = Value> {
    proptest::collection::vec(("k[a-f]", values), least..5).prop_map(Value::from_iter)
}

/// Texts with the syntax that [`Writer`] never uses. Many are not YAML.
fn odd_texts() -> impl Strategy<Value = String> {
    let tokens = &[
        "a: ", "b:", "é", "- ", "-", "\n", "\n  ", "\r\n", "? ", ": ", "[", "]", "{", "}", ", ",
        "&x ", "*x ", "<<: ", "!!str ", " # é", "|\n", ">+\n", "''", "\n---\n", "\n...\n",
        "\u{feff}", "\u{a0}",
    ];
    proptest::collection::vec(proptest::sample::select(tokens), 0..10)
        .prop_map(|tokens| tokens.concat())
}

/// Changes `value` at a place that `turns` leads to, without the code under test.
fn change(value: &mut Value, turns: &[usize], new: Option<Value>, path: &mut Vec<Step>) {
    let steps: Vec<_> = parts(value).into_iter().map(|(step, _)| step).collect();
    let choices = steps.len() + usize::from(new.is_some());
    let fresh = if value.is_array() {
        Step::Index(steps.len())
    } else {
        "fresh".into()
    };
    let step = steps.get(turns[0] % choices).cloned().unwrap_or(fresh);
    path.push(step.clone());
    let part = match &step {
        Step::Key(key) => &mut value[key],
        Step::Index(index) => {
            value
                .as_array_mut()
                .unwrap()
                .resize(steps.len().max(index + 1), Value::Null);
            &mut value[index]
        }
    };
    match (new, step) {
        (new, _) if turns.len() > 1 && !parts(part).is_empty() => {
            change(part, &turns[1..], new, path)
        }
        (Some(new), _) => *part = new,
        (None, Step::Key(key)) => drop(value.as_object_mut().unwrap().shift_remove(&key)),
        (None, Step::Index(index)) => drop(value.as_array_mut().unwrap().remove(index)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn edits_keep_comments_and_mean_what_was_asked(
        mut value in maps(values(), 1),
        choices in proptest::collection::vec(any::<u8>(), 200),
        turns in proptest::collection::vec(0..60usize, 1..5),
        new in proptest::option::weighted(0.6, values()),
        windows in any::<bool>(),
    ) {
        let mut writer = Writer { choices: choices.into_iter(), comments: Vec::new() };
        let text = writer.block(&value, &[], 0).replace('\n', if windows { "\r\n" } else { "\n" });
        let document = Document::parse(text.as_str()).unwrap();
        prop_assert_eq!(&document.value(), &value, "{}", text);

        let mut path = Vec::new();
        change(&mut value, &turns, new.clone(), &mut path);
        let edited = new.clone().map_or_else(|| document.remove(&path), |new| document.set(&path, new));
        let edited = edited.map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?.text().to_owned();
        let both = format!("at {path:?}\n{text}\nbecame\n{edited}");

        let meaning: Value = serde_saphyr::from_str(&edited).unwrap();
        prop_assert_eq!(&meaning, &value, "{}", both);
        let mut rest = edited.as_str();
        for (comment, about) in &writer.comments {
            if !about.starts_with(&path) || (new.is_some() && *about == path) {
                let found = rest.find(comment);
                prop_assert!(found.is_some(), "{} is lost or out of order {}", comment, both);
                rest = &rest[found.unwrap()..];
            }
        }
        for other in document.root().children().iter().filter(|child| child.key.as_deref() != path[0].key()) {
            prop_assert!(edited.contains(&text[other.head.start..other.node.range().end]), "{}", both);
        }
        prop_assert!(!windows || !edited.replace("\r\n", "").contains('\n'), "{}", both);
    }

    #[test]
    fn json_stays_json(
        mut value in maps(values(), 1),
        turns in proptest::collection::vec(0..60usize, 1..5),
        new in proptest::option::weighted(0.6, values()),
        pretty in any::<bool>(),
    ) {
        let text = if pretty { format!("{value:#}") } else { value.to_string() };
        let document = Document::parse(text).unwrap();
        let mut path = Vec::new();
        change(&mut value, &turns, new.clone(), &mut path);
        let edited = new.map_or_else(|| document.remove(&path), |new| document.set(&path, new)).unwrap();
        prop_assert_eq!(serde_json::from_str(edited.text()).ok(), Some(value), "{}", edited.text());
    }

    #[test]
    fn an_edit_of_any_text_is_made_or_refused(text in odd_texts(), new in values()) {
        let Ok(documents) = Document::parse_all(text.as_str()) else { return Ok(()) };
        for document in documents {
            let mut paths = vec![path("fresh")];
            document.root().each_scalar(&mut Vec::new(), &mut |path, _| {
                paths.extend((1..=path.len()).map(|length| path[..length].to_vec()));
            });
            for path in paths {
                if let Ok(edited) = document.set(&path, new.clone()) {
                    prop_assert_eq!(&edited.get(&path), &new);
                }
                if let Ok(edited) = document.remove(&path) {
                    prop_assert!(edited.value() != document.value() || edited.text() == text);
                }
                if let Ok(edited) = document.rename(&path, "renamed") {
                    prop_assert!(edited.text() == text || edited.text().contains("renamed"));
                }
                let source = document.source(&path);
                if let Ok(edited) = document.set_source(&path, &source) {
                    prop_assert_eq!(edited.get(&path), Document::parse(source).unwrap().value());
                }
            }
        }
    }
}
