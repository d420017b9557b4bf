//! A rollback keeps the credentials in the objects that it updates. A workload's files are
//! new objects, named by their content, and so cannot keep any.

use lodestate_model::json::{entries, text};

use crate::{
    code::Code,
    error::Error,
    hint::Hint,
    object::decode,
    plan::{context::Context, decide::passwords, operations::Plan},
};

pub(super) fn refusals(context: &Context, plan: &Plan) -> Vec<Error> {
    let mut refusals = Vec::new();
    for decision in plan.objects.values() {
        let wanted = &decision.wanted;
        let rollback = context.sparing(&wanted.instance);
        let predecessor = decision
            .predecessor
            .as_ref()
            .and_then(|it| it.live.as_ref());
        let Some(live) = predecessor
            .filter(|_| rollback.is_some_and(|it| !it.unproven.contains(&wanted.instance)))
        else {
            continue;
        };
        let index = context.desired.instances.index_of(&wanted.instance);
        let result = index.and_then(|it| context.desired.result(it));
        // What holds one of the project's secrets has today's value of it.
        let is_todays = |text: &str| result.is_some_and(|it| it.secrets.finds(text));
        let mut kept = wanted.body().clone();
        passwords::keep(wanted.key(), live, &mut kept, &is_todays);
        let goes_back = entries(&wanted.body()["data"]).find(|(name, old)| {
            kept["data"][name] != **old && !is_todays(text(old)) && !is_todays(&decode(old))
        });
        refusals.extend(goes_back.map(|(name, _)| {
            let message = format!(
                "{}: {name} would get back a credential that has been changed since. Apply the old files \
                 with today's credential instead",
                wanted.key()
            );
            Error::of(Code::NeedsReplace, message).hint(Hint::Force(Some(wanted.instance.clone())))
        }));
    }
    refusals
}
