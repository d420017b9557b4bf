//! An edit that does not take effect, since another project's patch holds the field.

use lodestate_model::Mode;

use super::live;
use crate::{
    error::Result,
    kube::fields,
    plan::{context::Context, decision::is_asked_as_in, operations::Plan},
};

/// A warning for each object that has been edited, and in which such a patch overrides something.
pub(super) async fn warnings(context: &Context, plan: &Plan) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for wanted in plan.objects.values().map(|it| &it.wanted) {
        let entry = context.state.inventory.entries.get(&wanted.entry_id);
        let is_edited =
            entry.is_some_and(|it| it.sync_digest.is_some() && !is_asked_as_in(wanted, it));
        if !is_edited || wanted.object.mode != Mode::Own || !wanted.target().is_cluster() {
            continue;
        }
        let Some(live) = live::read(context, wanted.key(), wanted.object.api_version()).await?
        else {
            continue;
        };
        let patched = fields::owned(&live, |it| context.owner.is_foreign_patcher(it));
        let overridden = fields::leaves(&patched).filter(|path| {
            let values = fields::get(wanted.body(), path).zip(fields::get(&live, path));
            values.is_some_and(|(own, theirs)| own != theirs && !own.is_object())
        });
        let paths = Vec::from_iter(overridden.map(|it| fields::display(it))).join(", ");
        warnings.extend((!paths.is_empty()).then(|| {
            format!(
                "{} does not get the project's {paths}, since another project's patch sets that",
                wanted.key()
            )
        }));
    }
    Ok(warnings)
}
