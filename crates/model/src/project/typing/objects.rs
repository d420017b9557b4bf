//! Vars in objects that are written inline. Those have no schema, but some of their
//! fields are text in every kind, such as a label whose value is a commit of digits
//! alone.

use crate::{
    project::expr::{Expr, Field, Term},
    yaml::Scalar,
};

/// The maps and lists of text.
const HOLDERS: [&str; 6] = [
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "args",
    "command",
];

/// `args` with the vars in such fields as text.
pub(crate) fn with_text_fields(args: &Expr) -> Expr {
    if !args.has_untyped_var() {
        return args.clone();
    }
    let text_of = |name| match &args.field(name)?.value.term {
        Term::Scalar(scalar) => Some(&*scalar.text),
        _ => None,
    };
    if let Some((version, kind)) = text_of("apiVersion").zip(text_of("kind")) {
        return args.with_scalars(&mut Vec::new(), &mut |path, scalar| {
            let is_text = scalar.is_var && !scalar.is_null() && is_text(version, kind, path);
            if is_text {
                Scalar::quoted(&scalar.text)
            } else {
                scalar.clone()
            }
        });
    }
    let field = |field: &Field| Field {
        value: with_text_fields(&field.value),
        ..field.clone()
    };
    match &args.term {
        Term::List(items) => args.with(Term::List(items.iter().map(with_text_fields).collect())),
        Term::Map(fields) => args.with(Term::Map(fields.iter().map(field).collect())),
        _ => args.clone(),
    }
}

fn is_text(api_version: &str, kind: &str, path: &[String]) -> bool {
    match Vec::from_iter(path.iter().map(String::as_str))[..] {
        ["data" | "stringData", _] => api_version == "v1",
        ["spec", "selector", _] => api_version == "v1" && kind == "Service",
        [.., "metadata", "name" | "namespace"] | [.., "env", _, "value"] => true,
        [.., holder, _] => HOLDERS.contains(&holder),
        _ => false,
    }
}
