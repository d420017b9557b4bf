//! Secrets that can be committed: age ciphertext, and the user's keys for it.

use std::{
    env, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use age::{DecryptError, Decryptor, Encryptor, IdentityFile, NoCallbacks, armor::ArmoredReader};
use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::yaml;
use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Result, code::Code};

const KEY: &str = "LODESTATE_AGE_KEY";
const KEY_FILE: &str = "LODESTATE_AGE_KEY_FILE";

/// Decrypts with the user's keys. `ciphertext` is base64 on any number of lines, or
/// armored as by `age -a`.
pub fn decrypt(ciphertext: &str) -> Result<String> {
    Keys::find()?.decrypt(ciphertext)
}

/// Encrypts to each of these public keys, as one line of base64.
pub fn encrypt(plaintext: &str, recipients: &[Recipient]) -> Result<String> {
    if recipients
        .iter()
        .any(|recipient| recipient.post_quantum != recipients[0].post_quantum)
    {
        return Err(Error::of(
            Code::SecretUnavailable,
            "age does not mix post-quantum recipients (age1pq1...) with classic ones; list keys of one sort",
        ));
    }
    let keys = recipients.iter().map(|recipient| recipient.key.as_ref());
    let encryptor = Encryptor::with_recipients(keys).map_err(Error::new)?;
    let write = || {
        let mut writer = encryptor.wrap_output(Vec::new())?;
        writer.write_all(plaintext.as_bytes())?;
        writer.finish()
    };
    Ok(STANDARD.encode(write().map_err(Error::new)?))
}

/// The public key of someone who may decrypt.
pub struct Recipient {
    key: Box<dyn age::Recipient>,
    post_quantum: bool,
}

impl std::str::FromStr for Recipient {
    type Err = Error;

    #[allow(deprecated, reason = "teams that already use age have classic keys")]
    fn from_str(text: &str) -> Result<Self> {
        match (
            text.parse::<age::pq::Recipient>(),
            text.parse::<age::x25519::Recipient>(),
        ) {
            (Ok(key), _) => Ok(Self {
                key: Box::new(key),
                post_quantum: true,
            }),
            (_, Ok(key)) => Ok(Self {
                key: Box::new(key),
                post_quantum: false,
            }),
            // The text is not repeated: it may be a private key that was pasted by mistake.
            _ => Err(Error::of(
                Code::SecretUnavailable,
                "this is not an age public key; `lodestate secret key` prints one",
            )),
        }
    }
}

/// The user's private keys: `LODESTATE_AGE_KEY`, else the file `LODESTATE_AGE_KEY_FILE`,
/// else `lodestate/age.key` in the user's configuration folder.
pub struct Keys {
    origin: String,
    text: SecretString,
}

impl Keys {
    /// The keys that the user has.
    pub fn find() -> Result<Self> {
        if let Some(text) = key_from_environment() {
            return Self::decode(KEY.to_owned(), text.as_bytes());
        }
        let path = key_file()?;
        let origin = path.display().to_string();
        match fs::read(&path) {
            Ok(bytes) => Self::decode(origin, &bytes),
            Err(error) => Err(Error::of(
                Code::SecretUnavailable,
                format!(
                    "cannot read an age key from {origin}: {error}; put your private key there or into {KEY}"
                ),
            )),
        }
    }

    fn decode(origin: String, bytes: &[u8]) -> Result<Self> {
        match yaml::decode(bytes) {
            Ok(text) => Ok(Self {
                origin,
                text: text.into(),
            }),
            Err(error) => Err(Error::of(
                Code::SecretUnavailable,
                format!("cannot read an age key from {origin}: {error}"),
            )),
        }
    }

    /// Makes a key if the user has none, and then returns its file.
    pub fn create_if_missing() -> Result<Option<PathBuf>> {
        if key_from_environment().is_some() {
            return Ok(None);
        }
        let path = key_file()?;
        if path.exists() {
            return Ok(None);
        }
        match create(&path) {
            Ok(()) => Ok(Some(path)),
            Err(error) => Err(Error::of(
                Code::SecretUnavailable,
                format!("cannot write a new age key to {}: {error}", path.display()),
            )),
        }
    }

    /// The public keys, one for each private key.
    pub fn public(&self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        self.parse()?
            .write_recipients_file(&mut lines)
            .map_err(|error| Error::of(Code::SecretUnavailable, error).about(&self.origin))?;
        Ok(String::from_utf8_lossy(&lines)
            .lines()
            .map(str::to_owned)
            .collect())
    }

    fn decrypt(&self, ciphertext: &str) -> Result<String> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::of(
                Code::SecretUnavailable,
                format!("the ciphertext is damaged ({cause}); restore it, or set the secret again"),
            )
        };
        let bytes = match ciphertext.trim() {
            armored if armored.starts_with("-----BEGIN") => armored.as_bytes().to_vec(),
            lines => STANDARD
                .decode(lines.split_whitespace().collect::<String>())
                .map_err(|e| damaged(&e))?,
        };
        let identities = self.parse()?.into_identities().map_err(Error::new)?;
        let identities = identities
            .iter()
            .map(|identity| identity.as_ref() as &dyn age::Identity);
        let opened = Decryptor::new_buffered(ArmoredReader::new(&bytes[..]));
        let mut reader = opened.and_then(|file| file.decrypt(identities)).map_err(|error| match error {
            DecryptError::NoMatchingKeys => Error::of(Code::SecretUnavailable, format!(
                "it is not encrypted to the key in {}; add what `lodestate secret key` prints to the \
                 project's recipients, and have one of them run `lodestate secret rekey`",
                self.origin
            )),
            other => damaged(&other),
        })?;
        let mut plaintext = String::new();
        reader
            .read_to_string(&mut plaintext)
            .map_err(|error| damaged(&error))?;
        Ok(plaintext)
    }

    fn parse(&self) -> Result<IdentityFile<NoCallbacks>> {
        let text = self.text.expose_secret().trim();
        IdentityFile::from_buffer(text.as_bytes())
            .map_err(|error| Error::of(Code::SecretUnavailable, error).about(&self.origin))
    }
}

/// CI systems turn a missing secret into an empty variable, so that counts as none.
fn key_from_environment() -> Option<String> {
    env::var(KEY).ok().filter(|text| !text.trim().is_empty())
}

fn key_file() -> Result<PathBuf> {
    let named = env::var_os(KEY_FILE)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    named
        .or_else(|| Some(dirs::config_dir()?.join("lodestate").join("age.key")))
        .ok_or_else(|| {
            Error::of(
                Code::SecretUnavailable,
                format!("this user has no configuration folder; set {KEY_FILE}"),
            )
        })
}

/// A temporary file is private from the start, and never replaces a key that appeared meanwhile.
fn create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(
        file,
        "{}",
        age::pq::Identity::generate().to_string().expose_secret()
    )?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys() -> (Keys, Recipient) {
        let keys = Keys {
            origin: "test.key".into(),
            text: age::pq::Identity::generate().to_string(),
        };
        let recipient = keys.public().unwrap()[0].parse().unwrap();
        (keys, recipient)
    }

    #[test]
    fn every_recipient_decrypts_and_nobody_else() {
        let (first, a) = keys();
        let (second, b) = keys();
        let (stranger, _) = keys();
        let ciphertext = encrypt("pässword\n", &[a, b]).unwrap();
        assert_eq!(first.decrypt(&ciphertext).unwrap(), "pässword\n");
        assert_eq!(second.decrypt(&ciphertext).unwrap(), "pässword\n");
        assert!(
            stranger
                .decrypt(&ciphertext)
                .unwrap_err()
                .to_string()
                .contains("secret rekey")
        );
        let cut = &ciphertext[..ciphertext.len() - 8];
        assert!(
            first
                .decrypt(cut)
                .unwrap_err()
                .to_string()
                .contains("damaged")
        );
    }

    #[test]
    #[allow(deprecated)]
    fn classic_keys_and_armored_files_are_read_but_not_mixed() {
        let identity = age::x25519::Identity::generate();
        let armored = age::encrypt_and_armor(&identity.to_public(), b"old").unwrap();
        let classic = Keys {
            origin: "test.key".into(),
            text: identity.to_string(),
        };
        assert_eq!(classic.decrypt(&armored).unwrap(), "old");
        let mixed = [classic.public().unwrap()[0].parse().unwrap(), keys().1];
        assert!(
            encrypt("x", &mixed)
                .unwrap_err()
                .to_string()
                .contains("does not mix")
        );
    }
}
