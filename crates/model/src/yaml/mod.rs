//! YAML as kubectl and Helm read it: version 1.1 scalars, anchors and merge keys.
//!
//! [`documents`] reads it, [`to_string`] writes it, and a [`Document`] edits it in place.

mod edit;
mod emit;
mod layout;
mod node;
mod parse;
mod scalar;
mod source;
#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use serde_json::Value;

pub use edit::{Document, EditError, LaterKeys, Step};
pub(crate) use emit::for_people;
pub use emit::{inline, to_string};
pub use node::Node;
pub(crate) use node::{Entry, Kind};
pub(crate) use parse::{DEPTH_LIMIT, Dialect, EXPANSION_LIMIT, parse};
pub(crate) use scalar::Scalar;
pub(crate) use source::{Source, Span};

use crate::project::Diagnostic;

/// Charts that bundle their CRDs render to tens of megabytes.
const SIZE_LIMIT_MIB: usize = 64;

/// The text of a file: UTF-8, or UTF-16 if a byte order mark says so. The mark is left out.
///
/// An error names the line and never quotes it, so this is fit for files that hold credentials.
pub fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let (at, cause) = if let Some(at) = text.find('\0') {
        (
            at,
            "has a zero byte, as in a binary file or in UTF-16 without a byte order mark"
                .to_owned(),
        )
    } else if malformed {
        let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        (at, format!("is not valid {}", encoding.name()))
    } else {
        return Ok(text.into_owned());
    };
    let line = text[..at].matches('\n').count() + 1;
    Err(Diagnostic::new(format!("line {line} {cause}")).help("save the file as UTF-8"))
}

/// The documents of a manifest or a values file that are not empty. `origin` names it in errors.
///
/// Of a repeated key, the last one counts.
pub fn documents(origin: &str, bytes: &[u8]) -> Result<Vec<Value>, Diagnostic> {
    let source = read(origin, Path::new(""), bytes, SIZE_LIMIT_MIB)?;
    // kubectl takes JSON objects one after another, which is not YAML.
    let is_small = || source.text.matches([',', ':', '[']).count() < parse::VALUE_LIMIT;
    if source.text.trim_start().starts_with('{')
        && is_small()
        && let Ok(values) = serde_json::Deserializer::from_str(&source.text)
            .into_iter()
            .collect()
    {
        return Ok(values);
    }
    parse::manifests(&source)
}

/// Decodes the file at `path`, which the user calls `name`.
pub(crate) fn read(
    name: &str,
    path: &Path,
    bytes: &[u8],
    limit_mib: usize,
) -> Result<Arc<Source>, Diagnostic> {
    if bytes.len() > limit_mib << 20 {
        return Err(Diagnostic::new(format!(
            "{name} is larger than the limit of {limit_mib} MiB"
        ))
        .help("split it into several files"));
    }
    match decode(bytes) {
        Ok(text) => Ok(Source::new(name, path, text)),
        Err(mut problem) => {
            problem.message = format!("cannot read {name}: {}", problem.message);
            Err(problem)
        }
    }
}
