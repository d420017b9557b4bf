//! YAML as kubectl and Helm read it: version 1.1 scalars, anchors and merge keys.

mod emit;
mod node;
mod parse;
mod scalar;
mod source;
#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::Value;

pub use emit::{is_printable, to_string};
pub(crate) use node::{Entry, Kind, Node};
pub(crate) use parse::{DEPTH_LIMIT, Dialect, EXPANSION_LIMIT, parse};
pub(crate) use scalar::Scalar;
pub(crate) use source::{Source, Span};

use crate::project::Diagnostic;

/// Charts that bundle their CRDs render to tens of megabytes.
const SIZE_LIMIT_MIB: usize = 64;

/// Each repair reads the file again.
const MOST_REPAIRS: usize = 32;

/// The text of a file in UTF-8 or UTF-16, without its byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    // YAML starts with an ASCII character, whose zero byte gives away UTF-16 that has no mark.
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [0, 1..=255, ..] => (UTF_16BE, 0),
        [1..=255, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    let content = &bytes[mark..];
    let problem = match encoding.decode_without_bom_handling_and_without_replacement(content) {
        Some(text) if !text.contains('\0') => return Ok(text.into_owned()),
        Some(_) => "it holds zero bytes, as a binary or UTF-32 file does".to_owned(),
        None => {
            let (lossy, _) = encoding.decode_without_bom_handling(content);
            let readable = lossy.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
            format!("line {} is not valid {}", readable.matches('\n').count() + 1, encoding.name())
        }
    };
    Err(Diagnostic::new(problem).help("save the file as UTF-8"))
}

/// The documents of a manifest or a values file that are not empty. `origin` names it in errors.
///
/// Of a repeated key, the last one counts.
pub fn documents(origin: &str, bytes: &[u8]) -> Result<Vec<Value>, Diagnostic> {
    let mut source = read(origin, Path::new(""), bytes, SIZE_LIMIT_MIB)?;
    // kubectl takes JSON objects one after another, which is not YAML.
    if source.text.trim_start().starts_with('{')
        && let Ok(values) = serde_json::Deserializer::from_str(&source.text).into_iter().collect()
    {
        return Ok(values);
    }
    let mut repairs = 0;
    loop {
        let mut values = Vec::new();
        let problem =
            match parse(&source, Dialect::Manifest, &mut |document| values.push(document.to_value())) {
                Ok(_) => return Ok(values),
                Err(problem) => problem,
            };
        // Charts hold commands such as `[kubectl, apply, -f, -]`.
        let dash =
            problem.span().map(|span| span.range().start).filter(|at| parse::is_lone_dash(&source.text, *at));
        let Some(at) = dash.filter(|_| repairs < MOST_REPAIRS) else { return Err(problem) };
        let text = [&source.text[..at], "'-'", &source.text[at + 1..]].concat();
        (source, repairs) = (Source::new(origin, &source.path, text), repairs + 1);
    }
}

/// Decodes the file at `path`, which the user calls `name`.
pub(crate) fn read(
    name: &str,
    path: &Path,
    bytes: &[u8],
    limit_mib: usize,
) -> Result<Arc<Source>, Diagnostic> {
    if bytes.len() > limit_mib << 20 {
        return Err(Diagnostic::new(format!("{name} is larger than the limit of {limit_mib} MiB"))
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
