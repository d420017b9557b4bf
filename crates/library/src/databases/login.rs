//! Passwords, and the URLs that hold them.

use lodestate_model::{Context, Error, Result, SecretText, data};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The arg `password`, or else one that is generated and kept in state.
pub(super) fn password(cx: &mut Context<'_>, given: Option<&SecretText>) -> Result<String> {
    let password = match given {
        // A file often ends in a line end, which no prompt or variable would have.
        Some(given) => given.expose().trim_end_matches(['\r', '\n']).to_owned(),
        None => cx.remember(data::PASSWORD, |stored| stored.map_or_else(generate, Ok))?,
    };
    if password.is_empty() || password.contains(char::is_control) {
        return Err(Error::new("the password must be one line of text").at("password"));
    }
    conceal(cx, &password);
    Ok(password)
}

/// One of the project's secrets is known already, and can be told from a word that equals it.
fn conceal(cx: &Context<'_>, password: &str) {
    if !cx.is_secret(password) {
        cx.conceal(password);
    }
}

fn generate() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(format!("no randomness: {error}")))?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
}

/// `host` is as it stands in a URL.
pub(super) fn url(
    cx: &Context<'_>,
    scheme: &str,
    [user, password, database]: [&str; 3],
    host: &str,
    port: u16,
) -> String {
    let [user, password, database] =
        [user, password, database].map(|it| utf8_percent_encode(it, RESERVED).to_string());
    conceal(cx, &password);
    format!("{scheme}://{user}:{password}@{host}:{port}/{database}")
}
