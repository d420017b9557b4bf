//! A chart with its randomness taken out, which shows what a random text is made of.
//!
//! `{{ htpasswd "admin" .Values.password }}` differs in every render, so comparing renders
//! cannot tell whether the password has changed. In the *probe* it reads
//! `{{ print "SALTED" "admin" .Values.password }}`, and changes exactly when the password does.

/// Stands for what a function draws at random.
pub(super) const RANDOM: &str = "lodestaterandom";
/// Precedes the arguments of a function that salts them.
pub(super) const SALTED: &str = "lodestatesalted";

/// What takes the place of a call of this function, which keeps its arguments.
fn substitute(function: &str) -> Option<String> {
    match function {
        // `or` gives its first argument, so a new length is no new setting.
        "randAlpha" | "randAlphaNum" | "randAscii" | "randBytes" | "randNumeric" => {
            Some(format!("or \"{RANDOM}\""))
        }
        "uuidv4" => Some(format!("(print \"{RANDOM}\")")),
        "bcrypt" | "encryptAES" | "htpasswd" => Some(format!("print \"{SALTED}\"")),
        _ => None,
    }
}

/// `template` as the probe has it.
pub(super) fn of(template: &str) -> String {
    let mut parts = template.split("{{");
    let mut probe = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (action, text) = part.split_at(part.find("}}").unwrap_or(0));
        probe.push_str("{{");
        push_action(&mut probe, action);
        probe.push_str(text);
    }
    probe
}

fn push_action(probe: &mut String, action: &str) {
    let in_word = |letter: char| letter.is_alphanumeric() || "_.$".contains(letter);
    let mut quote = None;
    for piece in action.split_inclusive(|letter| !in_word(letter)) {
        let word = piece.trim_end_matches(|letter| !in_word(letter));
        let is_escaped = probe.ends_with('\\') && word.is_empty();
        match substitute(word).filter(|_| quote.is_none()) {
            Some(substitute) => probe.extend([&substitute, &piece[word.len()..]]),
            None => probe.push_str(piece),
        }
        match (piece.chars().last(), quote) {
            (Some(mark @ ('"' | '`')), None) => quote = Some(mark),
            (mark, Some(_)) if mark == quote && !is_escaped => quote = None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_are_replaced() {
        assert_eq!(
            of(
                r#"htpasswd: {{ .Values.htpasswd | default (bcrypt (randAlpha 8)) "a \" bcrypt" }}"#
            ),
            format!(
                r#"htpasswd: {{{{ .Values.htpasswd | default (print "{SALTED}" (or "{RANDOM}" 8)) "a \" bcrypt" }}}}"#
            )
        );
    }
}
