//! Reading a secret from where the project says that it is.

use std::{io::ErrorKind, path::Path};

use lodestate_model::project::{Files, SecretSource, field_at};
use serde_json::Value;

use super::sops::{Encrypted, Sops};
use crate::{
    ciphertext,
    code::Code,
    encryption,
    error::{Error, Result},
};

/// What a source has.
enum Found {
    Value(String),
    /// Nothing, for this reason. An optional secret can do without.
    Missing(String),
}

/// The value of a secret. None for one that is generated, or optional and missing.
pub(crate) async fn fetch(
    source: &SecretSource,
    files: &(dyn Files + Sync),
    sops: Option<&Sops>,
) -> Result<Option<String>> {
    let (source, is_optional) = match source {
        SecretSource::Optional(inner) => (&**inner, true),
        required => (required, false),
    };
    let found = match source {
        SecretSource::Env(variable) => read_variable(variable),
        SecretSource::File(path) => read_file(path, files),
        SecretSource::Encrypted(ciphertext) => encryption::decrypt(ciphertext).map(Found::Value),
        SecretSource::Sops { file, key } => decrypt(file, key.as_deref(), files, sops).await,
        SecretSource::Generated(_) | SecretSource::Optional(_) => return Ok(None),
    };
    let value = found.and_then(|found| match found {
        Found::Value(value) => ciphertext::refuse_secret(&value).map(|()| Some(value)),
        Found::Missing(_) if is_optional => Ok(None),
        Found::Missing(reason) => Err(Error::new(reason)),
    });
    value.map_err(|error| error.or_code(Code::SecretUnavailable))
}

fn read_variable(variable: &str) -> Result<Found> {
    let said = |fault: &str| format!("the environment variable {variable} {fault}");
    match std::env::var(variable) {
        Ok(value) if !value.trim().is_empty() => Ok(Found::Value(value)),
        // CI systems turn a missing secret into an empty variable.
        Ok(_) => Ok(Found::Missing(said("is empty"))),
        Err(std::env::VarError::NotPresent) => Ok(Found::Missing(said("is not set"))),
        Err(std::env::VarError::NotUnicode(_)) => Err(Error::new(said("is not UTF-8 text"))),
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot read {}: {cause}", path.display())
}

fn read_file(path: &Path, files: &dyn Files) -> Result<Found> {
    match files.read(path) {
        Ok(bytes) => as_text(path, &bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Ok(Found::Missing(unreadable(path, error)))
        }
        Err(error) => Err(Error::new(unreadable(path, error))),
    }
}

/// A secret is its file's bytes, and is never converted from another encoding.
fn as_text(path: &Path, bytes: &[u8]) -> Result<Found> {
    let (text, malformed) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
    // No variable or argument can hold a zero byte.
    if malformed || text.contains('\0') {
        let cause = "it is not UTF-8 text: save it as UTF-8, or as base64 if it is a binary key";
        return Err(Error::new(unreadable(path, cause)));
    }
    // A command that fails leaves the file that its output was meant for empty.
    if text.trim().is_empty() {
        return Ok(Found::Missing(unreadable(path, "it is empty")));
    }
    // Editors end a password with a line break; a key of several lines needs its last one.
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(Found::Value(match line.contains('\n') {
        true => text.into_owned(),
        false => line.to_owned(),
    }))
}

/// Only a key that the file lacks is missing. A file that cannot be opened may well have it.
async fn decrypt(
    path: &Path,
    key: Option<&str>,
    files: &(dyn Files + Sync),
    sops: Option<&Sops>,
) -> Result<Found> {
    let name = path.display().to_string();
    let bytes = files
        .read(path)
        .map_err(|error| Error::new(unreadable(path, error)))?;
    let encrypted = Encrypted::of(path, &bytes)
        .ok_or_else(|| Error::new(format!("{name} is not a file that SOPS has encrypted")))?;
    let sops = sops.ok_or_else(|| Error::new("this command runs no sops"))?;
    let decrypted = sops.decrypt(&name, encrypted).await?;
    let Some(key) = key else {
        return as_text(path, &decrypted.content);
    };
    match decrypted.documents.iter().find_map(|it| field_at(it, key)) {
        Some(Value::String(text)) if !text.trim().is_empty() => Ok(Found::Value(text.clone())),
        Some(scalar @ (Value::Number(_) | Value::Bool(_))) => Ok(Found::Value(scalar.to_string())),
        Some(Value::Array(_) | Value::Object(_)) => Err(Error::new(format!(
            "`{key}` in {name} is a list or a map: name one of its values"
        ))),
        _ => Ok(Found::Missing(format!("{name} has no value at `{key}`"))),
    }
}
