use indexmap::IndexSet;
use lodestate_engine::Code;
use lodestate_model::{Masker, names::member_of, offers, project::lookup, yaml};
use serde_json::Value;

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
};

/// Print the outputs of the instances and of the project, as last applied
///
/// With a path, a string is printed bare and anything else as JSON.
#[derive(clap::Args)]
pub(crate) struct Output {
    /// One value, such as web.service.host or 'web.endpoints[0]', or one of the project's `outputs`
    path: Option<String>,

    /// Print secrets instead of masking them
    #[arg(long)]
    show_secrets: bool,
}

impl Output {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.show_secrets = self.show_secrets;
        let session = app.session(options)?;
        let id = session.project().id();
        let outputs = session.outputs().await?;
        // State has omitted each instance's own secrets. What is left may equal another's
        // only by chance.
        app.output.mask_with(&Masker::default());
        if outputs.is_empty() {
            return Err(Failure::of(
                Code::NoState,
                format!("{id} has no outputs yet; run `lodestate apply` first"),
            ));
        }
        let Some(path) = self.path else {
            let all = Value::Object(outputs);
            if app.output.is_json() {
                app.output.json(all)
            } else {
                app.output.document(&yaml::to_string(&all))
            }
            return Ok(Exit::Done);
        };
        let first = path.split(['.', '[']).next().unwrap_or_default();
        if let Some(name) = path
            .strip_prefix("secrets.")
            .filter(|_| !outputs.contains_key(first))
        {
            let message = format!("a secret is no output; run `lodestate secret get {name}`");
            return Err(Failure::of(Code::Usage, message));
        }
        let offered = outputs.get(offers::INSTANCE).and_then(|it| it.get(first));
        let path = match offered.is_some() && !outputs.contains_key(first) {
            true => format!("{}.{path}", offers::INSTANCE),
            false => path,
        };
        let instance = path.split(['.', '[']).next().unwrap_or_default();
        // As in a reference, an instance with `forEach` gives a list.
        let declared = session.project().instances.iter();
        let mut members = IndexSet::<_>::from_iter(
            declared.filter_map(|it| member_of(instance, &it.name, &it.settings.item_suffixes)),
        );
        members.retain(|it| it != instance && outputs.contains_key(it));
        let code = if outputs.contains_key(instance) || !members.is_empty() {
            Code::Usage
        } else {
            Code::UnknownInstance
        };
        let of = |name: &str| lookup(&outputs, &path.replacen(instance, name, 1)).cloned();
        let found = match members.is_empty() {
            true => of(instance),
            false => members.iter().map(|it| of(it)).collect(),
        };
        match found.map_err(|problem| Failure::about_arguments(code, problem))? {
            Value::String(text) if !app.output.is_json() => {
                app.output
                    .value(&format!("{}\n", text.strip_suffix('\n').unwrap_or(&text)));
            }
            value => app.output.json(value),
        }
        Ok(Exit::Done)
    }
}
