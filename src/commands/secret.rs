mod declarations;
mod list;
mod recipients;
mod rotate;

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use lodestate_engine::{
    Code,
    encryption::{self, Keys},
};
use serde_json::json;

use self::{declarations::Declarations, recipients::Recipients};
use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    files,
    text::{self, Text, count},
};

/// Read or rotate a generated secret, or keep your own in the project, encrypted
///
/// Your own can be committed. They are encrypted with age to everyone in lodestate.recipients, beside the project file; an
/// environment's own secrets use lodestate.ENVIRONMENT.recipients if there is one. Your
/// private key is LODESTATE_AGE_KEY, else the file LODESTATE_AGE_KEY_FILE, else
/// lodestate/age.key in your configuration folder.
#[derive(clap::Args)]
pub(crate) struct Secret {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Encrypt a value from a prompt or stdin; with -e, for that environment only
    ///
    /// One line of input loses its line end. Longer input is kept exactly.
    Set {
        /// The secret, as in ${{ secrets.NAME }}
        #[arg(value_parser = name)]
        name: String,

        // Caught here so that no usage error repeats a value.
        #[arg(hide = true, allow_hyphen_values = false)]
        value: Vec<String>,
    },
    /// Print the value of an encrypted secret, or of a generated or retired one from state
    Get {
        /// The secret
        name: String,
    },
    /// List the secrets and where they come from, and the retired values in state
    #[command(visible_alias = "ls")]
    List,
    /// Give a generated secret or password a new value, then plan and apply the project
    ///
    /// A database gets the new password, and the pods that use it roll. If the run is cut short,
    /// the next apply finishes it.
    Rotate(rotate::Rotate),
    /// Remove an encrypted secret; with -e, from that environment
    Rm {
        /// The secret
        name: String,
    },
    /// Print your public key, after making a key if you have none
    Key,
    /// Encrypt the secrets again, after their recipients have changed
    ///
    /// Whoever was removed can still read older commits, so change the values too.
    Rekey,
}

fn name(text: &str) -> Result<String, &'static str> {
    let plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    plain
        .then(|| text.to_owned())
        .ok_or("a name has letters, digits, `-` and `_`")
}

impl Secret {
    pub(crate) async fn run(self, app: &Arc<App>) -> Result<Exit> {
        match self.action {
            Action::Set { value, .. } if !value.is_empty() => Err(Failure::of(
                Code::Usage,
                "a value on the command line would stay in your shell's history; type it at the prompt, or pipe it in",
            )),
            Action::Set { name, .. } => set(app, &name),
            Action::Get { name } => get(app, &name).await,
            Action::List => list::print(app).await,
            Action::Rotate(rotate) => return rotate.run(app).await,
            Action::Rm { name } => remove(app, &name),
            Action::Key => key(app),
            Action::Rekey => rekey(app),
        }?;
        Ok(Exit::Done)
    }
}

/// The environment of `-e`, or else the default one if it has a secret `name` of its own.
fn environment_of(app: &App, declarations: &Declarations, name: &str) -> Result<Option<String>> {
    let chosen = app.load()?.project.and_then(|project| project.environment);
    let declaring = chosen.filter(|it| declarations.find(Some(it), name).is_some());
    Ok(declarations.chosen.clone().or(declaring))
}

/// The same for a change. One preview has no secrets apart from the others.
fn environment_to_edit(
    app: &App,
    declarations: &Declarations,
    name: &str,
) -> Result<Option<String>> {
    match app
        .flags
        .environment
        .as_ref()
        .zip(declarations.chosen.as_ref())
    {
        Some((preview, pattern)) if preview != pattern => Err(Failure::of(
            Code::Usage,
            format!(
                "`{preview}` has the secrets of `{pattern}`. To change them for all of those, pass -e '{pattern}'"
            ),
        )),
        _ => environment_of(app, declarations, name),
    }
}

fn set(app: &App, name: &str) -> Result<()> {
    let mut declarations = Declarations::read(app)?;
    let environment = environment_to_edit(app, &declarations, name)?;
    let environment = environment.as_deref();
    if let Some(old) = declarations.find(environment, name) {
        // Replacing a generated password by mistake would lock its users out.
        old.ciphertext()?;
    }
    let value = read_value(name)?;
    let recipients = Recipients::of(app, environment)?.read_or_create(app)?;
    let file = declarations.set(
        environment,
        name,
        &encryption::encrypt(&value, &recipients)?,
    )?;
    declarations.save()?;
    let readers = count(recipients.len(), "recipient");
    let file = file.display().to_string();
    app.output.result(
        json!({"name": name, "environment": environment, "file": file}),
        || {
            let words = format!(
                "Encrypted `{name}` into {file} for {readers}. Use it as ${{{{ secrets.{name} }}}}."
            );
            Text::of(text::PLAIN, words)
        },
    );
    Ok(())
}

fn read_value(name: &str) -> Result<String> {
    let value = if io::stdin().is_terminal() {
        rpassword::prompt_password(format!("Value of {name} (hidden): "))
    } else {
        files::read_text(io::stdin())
    };
    let value = value
        .map_err(|error| Failure::of(Code::Usage, format!("cannot read the value: {error}")))?;
    let line = value
        .strip_suffix("\r\n")
        .or(value.strip_suffix('\n'))
        .filter(|line| !line.contains('\n'));
    match line.unwrap_or(&value) {
        "" => Err(Failure::of(
            Code::Usage,
            "the value is empty, so nothing was changed",
        )),
        value => Ok(value.to_owned()),
    }
}

async fn get(app: &App, name: &str) -> Result<()> {
    let declarations = Declarations::read(app)?;
    let environment = environment_of(app, &declarations, name)?;
    let environment = environment.as_deref();
    let secret = declarations
        .find(environment, name)
        .or_else(|| declarations.find(None, name));
    let from_state = async || {
        let mut options = app.options();
        options.show_secrets = true;
        Result::<String>::Ok(app.session(options)?.generated_secret(name).await?)
    };
    let value = match secret {
        Some(secret) if secret.generated => from_state().await?,
        Some(secret) if secret.ciphertext().is_ok() => secret.decrypt()?,
        // One that was generated is still there after it has got another source.
        Some(secret) => from_state().await.or_else(|_| secret.decrypt())?,
        None => from_state().await.map_err(|_| unknown(app, name))?,
    };
    if app.output.is_json() {
        app.output.json(json!({"name": name, "value": value}));
    } else {
        app.output.value(&value);
    }
    Ok(())
}

fn remove(app: &App, name: &str) -> Result<()> {
    let mut declarations = Declarations::read(app)?;
    let environment = environment_to_edit(app, &declarations, name)?;
    let environment = environment.as_deref();
    let secret = declarations
        .find(environment, name)
        .ok_or_else(|| unknown(app, name))?;
    secret.ciphertext()?;
    let file = declarations.remove(&secret)?.display().to_string();
    declarations.save()?;
    app.output.result(
        json!({"name": name, "environment": environment, "file": file}),
        || Text::of(text::PLAIN, format!("Removed `{name}` from {file}.")),
    );
    Ok(())
}

fn key(app: &App) -> Result<()> {
    let keys = own_keys(app)?;
    app.output.result(json!({"publicKeys": keys}), || {
        Text::of(text::PLAIN, keys.join("\n"))
    });
    Ok(())
}

fn own_keys(app: &App) -> Result<Vec<String>> {
    if let Some(file) = Keys::create_if_missing()? {
        let words = format!(
            "made your private key, {}; back it up, as nothing else decrypts for you",
            file.display()
        );
        app.output
            .say(Text::labelled(text::CYAN.bold(), "note", words));
    }
    Ok(Keys::find()?.public()?)
}

/// Covers the secrets that share a recipients file with the chosen environment, or with
/// the project.
fn rekey(app: &App) -> Result<()> {
    let mut declarations = Declarations::read(app)?;
    let file = Recipients::of(app, declarations.chosen.as_deref())?;
    let recipients = file.read()?;
    let mut names = Vec::new();
    for secret in declarations
        .all()
        .into_iter()
        .filter(|secret| secret.ciphertext().is_ok())
    {
        let environment = secret.environment.as_deref();
        if Recipients::of(app, environment)? == file {
            let ciphertext = encryption::encrypt(&secret.decrypt()?, &recipients)?;
            declarations.set(environment, &secret.name, &ciphertext)?;
            names.push(secret.name);
        }
    }
    declarations.save()?;
    app.output.result(
        json!({"secrets": names, "recipients": recipients.len()}),
        || {
            let secrets = count(names.len(), "secret");
            let readers = count(recipients.len(), "recipient");
            Text::of(
                text::PLAIN,
                format!("Encrypted {secrets} again, for the {readers} in {file}."),
            )
        },
    );
    Ok(())
}

fn unknown(app: &App, name: &str) -> Failure {
    let owner = app
        .flags
        .environment
        .as_ref()
        .map_or("the project".to_owned(), |it| format!("environment `{it}`"));
    Failure::of(
        Code::SecretUnavailable,
        format!("{owner} has no secret `{name}`; `lodestate secret list` shows what there is"),
    )
}
