//! Env files. They read as in Compose, but that a `$` is only ever a dollar.

use std::collections::BTreeMap;

use dotenv_ng_core::{EnvLoader, EnvSequence, ParseErrorKind};

use crate::{Error, Result, yaml};

/// A noncharacter, which no text has.
const MARK: char = '\u{FDD0}';
/// Stands for the colon of `NAME: value`. The parser skips the vertical tab as white space.
const COLON: &str = "\u{B}=";

/// The variables in a file. An error names the line, and never quotes it.
pub fn parse(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
    load(bytes, None)
}

/// The same with `$NAME` and `${NAME}` filled in, from `known` and from earlier lines.
pub(crate) fn interpolated(
    bytes: &[u8],
    known: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    load(bytes, Some(known))
}

fn load(
    bytes: &[u8],
    known: Option<&BTreeMap<String, String>>,
) -> Result<BTreeMap<String, String>> {
    let text = yaml::decode(bytes).map_err(|problem| Error::new(problem.message))?;
    // The parser would drop the value of `COLOR=#fff`, and halve `\\` in single quotes too.
    // It takes `\a` for an escape only in double quotes, so that tells where each pair stood.
    let lines = text.split_inclusive('\n');
    let guarded = String::from_iter(lines.map(|line| as_assignment(line, known.is_some())))
        .replace(r"\\", &format!(r"\a{MARK}"))
        .replace("=#", &format!("={MARK}#"));
    let restored = |value: String| {
        value
            .replace(&format!("\u{7}{MARK}"), r"\")
            .replace(&format!(r"\a{MARK}"), r"\\")
            .replace(COLON, ":")
            .replace(&format!("#{MARK}{MARK}"), "")
            .replace(MARK, "")
    };
    let variables = EnvLoader::with_reader(guarded.as_bytes())
        .sequence(EnvSequence::InputOnly)
        .substitution(known.is_some())
        .substitutions(known.into_iter().flatten())
        .load()
        .map_err(describe)?;
    let variables = variables.into_iter();
    Ok(variables
        .map(|(name, value)| (name, restored(value)))
        .collect())
}

/// `NAME: value` with an equals sign. A name alone stands for the shell's variable, so if those
/// are known it adds nothing, and becomes a comment. Both can be undone for a line within quotes.
fn as_assignment(line: &str, knows_shell: bool) -> String {
    let statement = line.trim_start().trim_start_matches("export ");
    let rest = statement.trim_start_matches(|it: char| it.is_alphanumeric() || "_.-".contains(it));
    let has_name = rest.len() < statement.len();
    match rest.trim().chars().next() {
        Some(':') if has_name => line.replacen(':', COLON, 1),
        None if has_name && knows_shell => format!("#{MARK}{MARK}{line}"),
        _ => line.to_owned(),
    }
}

fn describe(error: dotenv_ng_core::Error) -> Error {
    let dotenv_ng_core::Error::Parse(error, _) = error else {
        return Error::new("it is not an env file");
    };
    let cause = match error.kind() {
        ParseErrorKind::UnterminatedQuote(_) => "has a quote that is never closed",
        ParseErrorKind::TrailingCharacters => "goes on after its closing quote",
        ParseErrorKind::RequiredVariable { .. } => "needs a variable that is not set",
        _ => "is not `NAME=value`",
    };
    Error::new(format!("line {} {cause}", error.line()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_in_compose_but_for_dollars() {
        for (written, value) in [
            (
                r#"'a\\b\n $$ $(A) ${B} # "c"'"#,
                r#"a\\b\n $$ $(A) ${B} # "c""#,
            ),
            (r#""a\\b\n\"c\" $A" # note"#, "a\\b\n\"c\" $A"),
            (r"\\host\share", r"\\host\share"),
            ("two words # note", "two words"),
            ("http://shop.test/?a=#b", "http://shop.test/?a=#b"),
            ("#fff", "#fff"),
            (r"'C:\\'", r"C:\\"),
            ("'one\r\ntwo'", "one\ntwo"),
            ("", ""),
        ] {
            let file = format!("\u{FEFF}# it = 'x\r\nexport KEY={written}\r\nLAST=1");
            let read = parse(file.as_bytes()).unwrap();
            assert_eq!([&read["KEY"], &read["LAST"]], [value, "1"], "{written}");
        }
    }

    #[test]
    fn colons_and_bare_names_read_as_in_compose_and_stay_within_quotes() {
        let file = "A: one=1\nB:'two'\nSHELL\nexport C : ${A} ${SHELL}\nD='\nb: c\nbare\n'\n";
        let shell = BTreeMap::from([("SHELL".to_owned(), "sh".to_owned())]);
        assert_eq!(
            serde_json::json!(interpolated(file.as_bytes(), &shell).unwrap()),
            serde_json::json!({"A": "one=1", "B": "two", "C": "one=1 sh", "D": "\nb: c\nbare\n"})
        );
    }

    #[test]
    fn an_error_has_the_line_and_none_of_its_text() {
        for line in ["hunter2", "KEY='hunter2", "KEY=\"a\"hunter2", "A hunter2=b"] {
            let error = parse(format!("A=1\n{line}\n").as_bytes()).unwrap_err();
            let message = error.to_string();
            assert!(message.starts_with("line 2 ") && !message.contains("hunter2"));
        }
    }
}
