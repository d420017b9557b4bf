//! The one rule for what is a credential that someone has written out. Errors, plans,
//! logs and the designer all go by it.
//!
//! Chart values and environment variables have no schema, so names and shapes have to
//! tell. The rule decides what is shown and what a rollback leaves as it is, and never
//! what an apply deploys.

use std::ops::Range;

use serde_json::Value;

use crate::json::text;

/// How the name of a credential ends, once its words are joined.
const ENDINGS: &[&str] = &[
    "accesskey",
    "apikey",
    "appkey",
    "authkey",
    "authorization",
    "credential",
    "credentials",
    "encryptionkey",
    "jwtkey",
    "licensekey",
    "masterkey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "secretkeybase",
    "sessionkey",
    "signingkey",
    "token",
];
/// With one of these words anywhere in it, a name may be that of a credential.
const TELLING: &[&str] = &[
    "passphrase",
    "passwd",
    "password",
    "passwords",
    "secret",
    "token",
];
/// These count only as the last word, or `bypass` would be a credential.
const LAST_WORDS: &[&str] = &["pass", "pw", "pwd"];
/// One of these, or a number, may follow the ending, as in `DB_PASSWORD_PROD`.
const VARIANTS: &[&str] = &["dev", "new", "old", "prod", "production", "staging", "test"];
/// A name with one of these words refers to a Secret, as `existingSecret` does.
const REFERRING_WORDS: &[&str] = &["checksum", "existing", "from", "pull", "tls"];

/// How the tokens of GitHub, GitLab, Slack and Stripe begin.
const TOKEN_PREFIXES: &[&str] = &[
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "sk_live_",
    "rk_live_",
];

/// Whether a field or variable of this name holds a credential.
pub fn is_name(name: &str) -> bool {
    let mut words = words(name.trim_end_matches(|it: char| it.is_ascii_digit()));
    words.pop_if(|last| VARIANTS.contains(&last.as_str()));
    let joined = words.concat();
    let refers = joined.contains("secret")
        && words
            .iter()
            .any(|word| REFERRING_WORDS.contains(&word.as_str()));
    !refers
        && (ENDINGS.iter().any(|ending| joined.ends_with(ending))
            || words
                .last()
                .is_some_and(|last| LAST_WORDS.contains(&last.as_str())))
}

/// Whether a field or variable of this name may hold one. This errs the other way than
/// [`is_name`], for where a miss would write a credential into a file.
pub(crate) fn may_be_name(name: &str) -> bool {
    const LAST: &[&str] = &[
        "auth", "cookie", "dsn", "key", "keys", "pat", "pepper", "salt", "salts", "webhook",
    ];
    const ABOUT_ONE: &[&str] = &[
        "dir",
        "duration",
        "enabled",
        "endpoint",
        "expiration",
        "expiry",
        "file",
        "header",
        "id",
        "length",
        "lifetime",
        "method",
        "name",
        "path",
        "policy",
        "ref",
        "timeout",
        "ttl",
        "type",
        "uri",
        "url",
    ];
    let words = words(name);
    let has = |list: &[&str]| words.iter().any(|it| list.contains(&it.as_str()));
    let ends_in = |list: &[&str]| words.last().is_some_and(|it| list.contains(&it.as_str()));
    let is_suspect = (has(TELLING) && !ends_in(ABOUT_ONE)) || (words.len() > 1 && ends_in(LAST));
    is_name(name) || (is_suspect && !has(REFERRING_WORDS) && !has(&["public", "topology"]))
}

/// The `url` of a git repository without its login, where a token may stand in place of a user's name.
pub fn without_login(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(it) if it.scheme().starts_with("http") => {
            format!("{}://{}", it.scheme(), &it[url::Position::BeforeHost..])
        }
        _ => url.to_owned(),
    }
}

/// The lower-case words of `dbPassword`, `DB_PASSWORD` or `db.password`.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = '_';
    for letter in name.chars() {
        let starts_word =
            !previous.is_alphanumeric() || (previous.is_lowercase() && letter.is_uppercase());
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if !starts_word => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
    }
    words
}

/// Whether everything under `key` of the map `parent` is a credential. `holder` is the
/// map that has `parent`, or null.
pub fn is_field(holder: &Value, parent: &Value, key: &str) -> bool {
    let value = &parent[key];
    match key {
        "kubeconfig" | "stringData" => true,
        "data" => parent["kind"] == "Secret" || holder["type"] == "k8s.secret.v1",
        _ if value.is_object() || value.is_array() || value.is_boolean() => false,
        "value" => is_named(text(&parent["name"]), value),
        // `{secret: auth, key: password}` names a Secret.
        "secret" => parent["key"].is_null(),
        _ => is_named(key, value),
    }
}

/// Whether `value` is a credential under `name`. A name that only may be one's counts if it is
/// a variable's, as `STRIPE_KEY` and `TOKEN_GITHUB` are, or if the value looks generated.
pub fn is_named(name: &str, value: &Value) -> bool {
    let value = text(value);
    // A small number beside such a word is a limit or a time, as in `TOKEN_LIMIT`.
    let is_variable =
        is_variable_for_key(name) || (has_telling_word(name) && value.parse::<u32>().is_err());
    let is_suspect = looks_generated(value) || (is_variable && !is_setting(value));
    is_name(name) || (is_suspect && may_be_name(name))
}

/// Whether it is one word with a stretch of both letters and digits, such as `sk_test_4eC39H`.
fn looks_generated(value: &str) -> bool {
    const SHORTEST_STRETCH: usize = 6;
    let is_part = |it: char| it.is_ascii_alphanumeric() || "_-+=".contains(it);
    let is_mixed = |word: &str| {
        word.len() >= SHORTEST_STRETCH
            && word.contains(char::is_numeric)
            && word.contains(char::is_alphabetic)
    };
    value.chars().all(is_part) && value.split(['_', '-']).any(is_mixed)
}

/// In camel case, as in `adminPasswordKey`, such a name is mostly that of a key in a Secret.
fn is_variable_for_key(name: &str) -> bool {
    /// These keys are for finding data.
    const FOR_LOOKUP: &[&str] = &[
        "CACHE",
        "FOREIGN",
        "GROUP",
        "INDEX",
        "LABEL",
        "PARTITION",
        "PRIMARY",
        "ROUTING",
        "SHARD",
        "SORT",
    ];
    let mut words = name.rsplit('_');
    words
        .next()
        .is_some_and(|it| matches!(it, "KEY" | "KEYS" | "PEPPER" | "SALT"))
        && words.next().is_some_and(|it| !FOR_LOOKUP.contains(&it))
}

/// Whether it is a variable such as `TOKEN_GITHUB`.
fn has_telling_word(name: &str) -> bool {
    !name.contains(char::is_lowercase)
        && words(name).iter().any(|it| TELLING.contains(&it.as_str()))
}

/// Whether it is a switch, a path or another variable's value.
fn is_setting(value: &str) -> bool {
    matches!(value, "" | "0" | "1" | "true" | "false") || value.starts_with(['/', '$'])
}

/// Whether the item at `index` of a command is the value of a flag such as `--token`.
pub fn is_after_flag(command: &[Value], index: usize) -> bool {
    let before = index.checked_sub(1).and_then(|it| command.get(it));
    let flag = before.and_then(|it| text(it).strip_prefix("--"));
    let value = command.get(index).and_then(Value::as_str);
    // `--secret` names one, and `--no-password` takes no value.
    flag.is_some_and(|it| {
        it != "secret" && !it.starts_with("no-") && !it.contains('=') && is_name(it)
    }) && value.is_some_and(|it| !it.starts_with(['-', '$', '/']))
}

/// Where free text holds credentials: a URL's password, a token with a known prefix, and the
/// value of `password: x` or `--token=x`. References, variables and paths are none.
pub fn within(text: &str) -> Vec<Range<usize>> {
    let text = without_references(text);
    let mut spans: Vec<_> = text
        .match_indices("://")
        .filter_map(|(at, scheme_end)| url_password(&text, at + scheme_end.len()))
        .chain(
            text.match_indices([':', '='])
                .filter_map(|(at, _)| assigned_value(&text, at)),
        )
        .chain(prefixed_tokens(&text))
        .collect();
    spans.retain(|span| {
        let found = &text[span.clone()];
        !found.starts_with(['$', '(', '{', '[', '|', '>', '<', '/', '%'])
            && !matches!(found, "" | "true" | "false" | "null")
    });
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| later.start < earlier.end);
    spans
}

/// `text` with each `${{ … }}` turned into as many dollar signs, so that it is one word.
fn without_references(text: &str) -> String {
    let mut plain = text.to_owned();
    for (start, _) in text.match_indices("${{") {
        if let Some(length) = text[start..].find("}}").map(|end| end + "}}".len()) {
            plain.replace_range(start..start + length, &"$".repeat(length));
        }
    }
    plain
}

fn prefixed_tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    const SHORTEST: usize = 24;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
    words
        .filter(|word| {
            word.len() >= SHORTEST && TOKEN_PREFIXES.iter().any(|it| word.starts_with(it))
        })
        .flat_map(|token| text.match_indices(token))
        .map(|(at, token)| at..at + token.len())
}

fn url_password(text: &str, authority: usize) -> Option<Range<usize>> {
    let ends = |letter: char| letter.is_whitespace() || "/\"'".contains(letter);
    let (login, _) = text[authority..].split(ends).next()?.rsplit_once('@')?;
    let (user, _) = login.split_once(':')?;
    Some(authority + user.len() + 1..authority + login.len())
}

/// The value after the colon or equals sign at `sign`, if a credential's name stands before it.
fn assigned_value(text: &str, sign: usize) -> Option<Range<usize>> {
    let in_name = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    let before = text[..sign].trim_end_matches([' ', '"', '\'', ']']);
    let name = &before[before.trim_end_matches(in_name).len()..];
    if name == "secret" || !is_name(name) {
        return None;
    }
    let after = text[sign + 1..].trim_start_matches(' ');
    let value = match after.chars().next()? {
        quote @ ('"' | '\'') => after[1..].split([quote, '\n']).next()?,
        _ => after
            .split(|letter: char| letter.is_whitespace() || "&;,}\"'".contains(letter))
            .next()?,
    };
    let start = text.len() - after.len() + usize::from(after.starts_with(['"', '\'']));
    Some(start..start + value.len())
}

/// Replaces each credential in `value` by what `replace` makes of it. If `value`
/// `is_credential` as a whole, so is each text and number in it.
pub fn replace(value: &mut Value, is_credential: bool, replace: &mut dyn FnMut(&str) -> String) {
    match value {
        Value::String(text) if is_credential && !text.is_empty() => *text = replace(text),
        Value::Number(number) if is_credential => *value = replace(&number.to_string()).into(),
        Value::String(text) => {
            for span in within(text).into_iter().rev() {
                let replacement = replace(&text[span.clone()]);
                text.replace_range(span, &replacement);
            }
        }
        Value::Array(items) => {
            for index in 0..items.len() {
                let is_credential = is_credential || is_after_flag(items, index);
                self::replace(&mut items[index], is_credential, replace);
            }
        }
        Value::Object(fields) => {
            let keys = Vec::from_iter(fields.keys().cloned());
            for key in keys {
                let is_credential = is_credential || is_field(&Value::Null, value, &key);
                self::replace(&mut value[&key], is_credential, replace);
            }
        }
        _ => {}
    }
}

/// The credentials in `value`.
pub fn all(value: &Value) -> Vec<String> {
    let mut found = Vec::new();
    replace(&mut value.clone(), false, &mut |credential| {
        found.push(credential.to_owned());
        String::new()
    });
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_tells_a_credential_from_a_reference_to_one() {
        let credentials = "SESSION_SECRET jwtSecret pass DB_PASS PGPASSWORD api-key auth.token \
                           AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE Authorization";
        let others = "existingSecret imagePullSecret secretName passwordKey PASSWORD_FILE bypass \
                      key tokenTtl checksum/secret";
        assert!(credentials.split_whitespace().all(is_name));
        assert!(!others.split_whitespace().any(is_name));
    }

    #[test]
    fn a_doubtful_name_counts_by_its_value_and_a_flag_by_its_name() {
        let value = json!({
            "STRIPE_KEY": "swordfish",
            "env": [{"name": "TOKEN_GITHUB", "value": "made_0a1b2c"}],
            "stripeKey": "hunter2",
            "PASSWORD_ADMIN": "letmein",
            "PASSWORD_FILE": "shown",
            "adminPasswordKey": "admin-password",
            "CACHE_KEY": "orders-by-customer-v2",
            "SSH_KEY": "/keys/id",
            "SSH_PUBLIC_KEY": "shown",
            "TOKEN_LIMIT": "4096",
            "TOKEN_CHAT": "839201748392",
            "COMMIT": "0a1b2c3d4e5f60a1b2c3",
            "args": ["--token", "one", "--password", "$(PW)", "--no-password", "db", "--secret", "name"],
        });
        assert_eq!(
            all(&value),
            [
                "swordfish",
                "made_0a1b2c",
                "hunter2",
                "letmein",
                "839201748392",
                "one"
            ]
        );
    }

    #[test]
    fn credentials_are_found_by_name_by_place_and_inside_text() {
        let value = json!({
            "env": [{"name": "DB_PASSWORD", "value": "one"}, {"name": "MODE", "value": "fast"}],
            "from": {"secret": "auth", "key": "password"},
            "usePassword": true,
            "pin-password": 2,
            "object": {"kind": "Secret", "data": {"a": "three"}},
            "url": "postgres://${{ vars.user }}:four@db:5432/app?sslpassword=five&x=y",
            "file": "user: app\npassword: 'six 6'\ntoken: /run/token\n",
            "ruby": "rails['smtp_password'] = \"seven\"",
            "note": "ask with ghp_00000000000000000000eight, not ghp_x",
            "wired": "redis://:${{ secrets.redis }}@cache --password=$(PW)",
        });
        assert_eq!(
            all(&value),
            [
                "one",
                "2",
                "three",
                "five",
                "four",
                "six 6",
                "seven",
                "ghp_00000000000000000000eight"
            ]
        );
    }
}
