//! A rendered object as a YAML document.

use lodestate_engine::Rendered;
use lodestate_model::{Mode, Object, json::text, yaml};

/// It starts with a comment that names its instance. Empty for an object that is only read.
pub(crate) fn document(rendered: &Rendered) -> String {
    let is_record = text(&rendered.manifest["apiVersion"]).starts_with(Object::DNS_GROUP);
    let remark = match rendered.mode {
        Mode::Read => return String::new(),
        _ if is_record => " (kept by a DNS provider)",
        Mode::Patch => " (a patch of an existing object)",
        _ => "",
    };
    let manifest = yaml::to_string(&rendered.manifest);
    format!("---\n# {}{remark}\n{manifest}", rendered.instance)
}
