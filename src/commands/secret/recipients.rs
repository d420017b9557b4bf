//! The committed list of who may decrypt, in the format of `age -R`.

use std::{fmt, path::PathBuf};

use lodestate_engine::{Code, encryption::Recipient};

use crate::{
    app::App,
    failure::{Failure, Result},
    files,
};

const HEADER: &str = "\
# Who can decrypt this project's secrets: one public key on each line, as `lodestate secret key` prints it.
# After a change, run `lodestate secret rekey`.
";

#[derive(PartialEq)]
pub(super) struct Recipients(PathBuf);

impl Recipients {
    /// The environment's own file if it has one, else the project's.
    pub(super) fn of(app: &App, environment: Option<&str>) -> Result<Self> {
        let project = app.file()?;
        let own =
            environment.map(|name| project.with_file_name(format!("lodestate.{name}.recipients")));
        Ok(Self(own.filter(|own| own.exists()).unwrap_or_else(|| {
            project.with_file_name("lodestate.recipients")
        })))
    }

    pub(super) fn read_or_create(&self, app: &App) -> Result<Vec<Recipient>> {
        if !self.0.exists() {
            files::write(
                &self.0,
                &format!("{HEADER}{}\n", super::own_keys(app)?.join("\n")),
            )?;
        }
        self.read()
    }

    pub(super) fn read(&self) -> Result<Vec<Recipient>> {
        let text = files::read_or_stdin(&self.0)?;
        let mut recipients = Vec::new();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                recipients.push(line.parse().map_err(|error| {
                    Failure::of(Code::File, format!("{self}:{number}: {error}"))
                })?);
            }
        }
        if recipients.is_empty() {
            return Err(Failure::of(
                Code::File,
                format!("{self} lists nobody; add what `lodestate secret key` prints"),
            ));
        }
        Ok(recipients)
    }
}

impl fmt::Display for Recipients {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}
