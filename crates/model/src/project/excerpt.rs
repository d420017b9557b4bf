//! The line that a diagnostic shows, with its credentials starred out.

use std::{collections::HashSet, ops::Range, sync::Arc};

use serde_json::Value;

use super::reference::{OPEN, is_lone_reference, mentions};
use crate::{
    credentials,
    yaml::{self, Dialect, Kind, Node, Source, Span},
};

/// In bytes. Finding a line's credentials takes time that grows faster than its length.
const LONGEST_LINE: usize = 1 << 16;

/// The first line of `span`, and its place in that line.
pub(super) fn of(span: &Span) -> (String, Range<usize>) {
    let (start, line) = span.first_line();
    if line.len() > LONGEST_LINE {
        return ("(the line is too long to show)".to_owned(), 0..0);
    }
    let on_line = |range: &Range<usize>| {
        let clamp = |offset: usize| offset.saturating_sub(start).min(line.len());
        clamp(range.start)..clamp(range.end)
    };
    let source = &span.source;
    let mut hidden = match source.credentials.get_or_init(|| credentials_in(source)) {
        Some(ranges) => ranges.iter().map(on_line).collect(),
        // In a file that does not parse, nobody can tell which values are credentials.
        None => values_in(line),
    };
    hidden.extend(source.concealed().iter().map(on_line));
    hidden.extend(credentials::within(line));
    let mut shown = line.to_owned();
    for range in hidden {
        shown.replace_range(range.clone(), &"*".repeat(range.len()));
    }
    (shown, on_line(&span.range()))
}

/// Where a file has credentials; `None` if it does not parse.
fn credentials_in(source: &Arc<Source>) -> Option<Vec<Range<usize>>> {
    let mut roots = Vec::new();
    yaml::parse(source, Dialect::Project, &mut |root| roots.push(root)).ok()?;
    let mut search = Search::default();
    for root in &roots {
        search.visit(root, &Value::Null, &root.value(), false);
    }
    let vars = search.vars.clone();
    for root in &roots {
        let environments = root.get("environments").map_or(&[][..], Node::entries);
        for layer in environments.iter().map(|it| &it.value).chain([root]) {
            for var in vars.iter().filter_map(|name| layer.get("vars")?.get(name)) {
                search.visit(var, &Value::Null, &Value::Null, true);
            }
        }
    }
    Some(search.ranges)
}

#[derive(Default)]
struct Search {
    ranges: Vec<Range<usize>>,
    /// The vars that are used as credentials.
    vars: HashSet<String>,
}

impl Search {
    /// `value` is what `node` means, and `holder` is the map that has it.
    fn visit(&mut self, node: &Node, holder: &Value, value: &Value, is_credential: bool) {
        match &node.kind {
            Kind::Scalar(scalar) if is_credential => {
                let text = &*scalar.text;
                let vars = mentions(text).filter(|it| &text[it.root.clone()] == "vars");
                self.vars.extend(vars.filter_map(|mention| mention.field));
                if !is_lone_reference(text) {
                    self.ranges.push(node.span.range());
                }
            }
            Kind::Scalar(_) => {}
            Kind::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    let is_credential = is_credential
                        || credentials::is_after_flag(crate::json::items(value), index);
                    self.visit(item, &Value::Null, &value[index], is_credential);
                }
            }
            Kind::Map(entries) => {
                for entry in entries.iter() {
                    let key = &*entry.key.text;
                    let is_credential = is_credential || credentials::is_field(holder, value, key);
                    self.visit(&entry.value, value, &value[key], is_credential);
                }
            }
        }
    }
}

/// The words of a line that are neither keys nor references. YAML's own punctuation stays.
fn values_in(line: &str) -> Vec<Range<usize>> {
    let is_layout = |letter: char| letter.is_whitespace() || "{}[],\"'".contains(letter);
    let mut values = Vec::new();
    let mut rest = line;
    // Only the first word of an entry can be its key: a password may hold `: ` too.
    let mut may_be_key = true;
    while let Some(start) = rest.find(|letter| !is_layout(letter)) {
        may_be_key |= rest[..start].contains(['{', ',']);
        rest = &rest[start..];
        let reference = rest.find("}}").filter(|_| rest.starts_with(OPEN));
        let (word, after) = rest.split_at(reference.or(rest.find(is_layout)).unwrap_or(rest.len()));
        let is_key = word.ends_with(':') || after.trim_start_matches(['"', '\'']).starts_with(':');
        let is_punctuation = !word.contains(char::is_alphanumeric) && word.len() <= "```".len();
        if !(is_punctuation || reference.is_some() || (is_key && may_be_key)) {
            let at = line.len() - rest.len();
            values.push(at..at + word.len());
        }
        may_be_key &= word == "-";
        rest = after;
    }
    values
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn last_line(text: &str) -> String {
        let source = Source::new("file", Path::new(""), text.to_owned());
        of(&source.span(text.len()..text.len())).0
    }

    #[test]
    fn a_file_that_does_not_parse_shows_its_keys_and_no_value() {
        assert_eq!(
            last_line("a: {x: hunter2 is: it, \"y\": [${{ vars.b }}}"),
            "a: {x: ******* *** **, \"y\": [${{ vars.b }}}"
        );
        assert_eq!(last_line("a: [\n  - key: MIIBé"), "  - key: ******");
    }

    #[test]
    fn a_file_that_parses_hides_just_its_credentials() {
        for (text, shown) in [
            ("stringData:\n  a: hunter2", "  a: *******"),
            (
                "{name: DB_PASS, value: hunter2, x: y}",
                "{name: DB_PASS, value: *******, x: y}",
            ),
            ("url: amqp://app:hunter2@mq", "url: amqp://app:*******@mq"),
            (
                "token: ${{ vars.a }}\nvars: {a: hunter2, b: c}",
                "vars: {a: *******, b: c}",
            ),
            ("token: ${{ secrets.a }}", "token: ${{ secrets.a }}"),
        ] {
            assert_eq!(last_line(text), shown);
        }
    }
}
