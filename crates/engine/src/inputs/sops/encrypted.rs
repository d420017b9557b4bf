//! Telling a file that SOPS has encrypted, by its content.

use std::path::Path;

use lodestate_model::yaml;
use serde_json::Value;

use crate::ciphertext::SOPS_VALUE;

/// An encrypted file.
pub(crate) struct Encrypted {
    pub(super) format: Format,
    /// As sops has written it, whatever an editor or git has done to its encoding and line ends.
    pub(super) text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    /// Any other file, as one value in JSON.
    Binary,
}

impl Format {
    /// As sops calls it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }
}

impl Encrypted {
    /// None unless the file has SOPS's metadata at its top level. A manifest may have a whole
    /// encrypted file as a value, for a pod to decrypt.
    pub(crate) fn of(path: &Path, content: &[u8]) -> Option<Self> {
        let text = yaml::decode(content)
            .ok()
            .filter(|it| it.contains(SOPS_VALUE))?;
        let text = text.replace("\r\n", "\n");
        let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
        let format = match serde_json::from_str::<Value>(&text) {
            Ok(json) if json["sops"].is_object() => json_format(path, &json),
            // Its operator decrypts it in the cluster.
            _ if has_line("kind: SopsSecret") => return None,
            _ if has_line("sops:") => Format::Yaml,
            _ if has_line("sops_mac=") => Format::Dotenv,
            _ if has_line("[sops]") => Format::Ini,
            _ => return None,
        };
        Some(Self { format, text })
    }
}

/// A JSON file whose one key is `data` looks like a binary one, so there sops goes by the name.
fn json_format(path: &Path, json: &Value) -> Format {
    let has_one_value =
        json["data"].is_string() && json.as_object().is_some_and(|it| it.len() == 2);
    match has_one_value && path.extension().is_none_or(|it| it != "json") {
        true => Format::Binary,
        false => Format::Json,
    }
}
