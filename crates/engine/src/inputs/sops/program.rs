//! Running `sops`.

use std::{process::Output, sync::Arc};

use lodestate_download::Progress;
use lodestate_model::{Masker, project::Diagnostics, yaml};
use tokio::process::Command;

use super::{
    decrypted::Decrypted,
    encrypted::{Encrypted, Format},
};
use crate::{
    code::Code,
    error::{Error, Result},
    memo::Memo,
    process::{self, Tool},
};

/// The exit codes of sops.
const BAD_VALUE: i32 = 25;
const MAC_MISMATCH: i32 = 51;
const NO_KEY: i32 = 128;

/// The `sops` of a session. It decrypts each file once, since that may take a call to a
/// KMS or a touch of a key.
pub(crate) struct Sops {
    masker: Masker,
    progress: Progress,
    tool: Tool,
    /// By their encrypted text.
    decrypted: Memo<String, Result<Arc<Decrypted>>>,
}

impl Sops {
    /// `masker` learns every value that is decrypted.
    pub(crate) fn new(masker: Masker, progress: Progress) -> Self {
        Self {
            masker,
            progress,
            tool: Tool::default(),
            decrypted: Memo::default(),
        }
    }

    /// Whether it has not been asked to decrypt anything.
    pub(crate) fn is_unused(&self) -> bool {
        self.decrypted.is_empty()
    }

    /// `origin` names the file in errors.
    pub(crate) async fn decrypt(&self, origin: &str, file: Encrypted) -> Result<Arc<Decrypted>> {
        let decrypt = async {
            let decrypted = Decrypted::new(origin, &file, self.run(origin, &file).await?)?;
            decrypted.values().for_each(|it| self.masker.add(it));
            Ok(Arc::new(decrypted))
        };
        self.decrypted.get(file.text.clone(), decrypt).await
    }

    async fn run(&self, origin: &str, file: &Encrypted) -> Result<Vec<u8>> {
        // Our own message has the line, as after a merge that has left its markers.
        if file.format == Format::Yaml {
            yaml::documents(origin, file.text.as_bytes()).map_err(|it| Diagnostics(vec![it]))?;
        }
        let find = lodestate_download::sops(&self.progress);
        let mut command = Command::new(self.tool.path(find).await?);
        let format = file.format.name();
        command.args([
            "--decrypt",
            "--input-type",
            format,
            "--output-type",
            format,
            "/dev/stdin",
        ]);
        // A key that sops cannot read may be quoted in its complaint.
        let own_keys = std::env::var("SOPS_AGE_KEY").unwrap_or_default();
        own_keys.lines().for_each(|it| self.masker.add(it));

        let _turn = self.tool.turn().await?;
        let output = process::run("sops", &mut command, file.text.as_bytes()).await?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let message = format!("cannot decrypt {origin}: {}", cause(&output));
        Err(Error::of(Code::SecretUnavailable, message))
    }
}

/// Only what sops says about keys is passed on. Its other complaints quote the file.
fn cause(output: &Output) -> String {
    const MEND: &str = "Restore it from version control, and change it with `sops edit`";
    match output.status.code() {
        Some(NO_KEY) => {
            let said = String::from_utf8_lossy(&output.stderr);
            let lines = Vec::from_iter(said.lines().filter(|it| !it.trim().is_empty()));
            format!(
                "none of your keys opens it. sops says:\n{}",
                lines.join("\n")
            )
        }
        Some(MAC_MISMATCH) => {
            format!("its MAC does not match, so it was edited or merged without sops. {MEND}")
        }
        Some(BAD_VALUE) => {
            format!("a value in it is not encrypted, or has been moved or altered. {MEND}")
        }
        _ => format!(
            "sops ended with {}. `sops decrypt` on the file says why",
            output.status
        ),
    }
}
