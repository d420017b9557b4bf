//! A rollback keeps the credentials in the objects that it updates. A workload's files are
//! new objects, named by their content, and so cannot keep any.

use serde_json::{Value, json};

use crate::{
    code::Code,
    error::Error,
    hint::Hint,
    plan::{context::Context, decide::passwords, operations::Plan},
};

pub(super) fn refusals(context: &Context, plan: &Plan) -> Vec<Error> {
    let successors = plan.objects.values().filter(|decision| {
        let instance = &decision.wanted.instance;
        let rollback = context.sparing(instance);
        decision.predecessor.is_some() && rollback.is_some_and(|it| !it.unproven.contains(instance))
    });
    let mut refusals = Vec::new();
    for decision in successors {
        let wanted = &decision.wanted;
        // One that holds a secret has today's value of it.
        let is_written_out = |text: &&Value| wanted.digest_key.is_none() && text.is_string();
        let goes_back = decision.fields.iter().find(|field| {
            let sides = field
                .before
                .as_ref()
                .filter(is_written_out)
                .zip(field.after.as_ref());
            sides.is_some_and(|(now, old)| {
                let mut old = json!({"data": old});
                !passwords::keep(wanted.key(), &json!({"data": now}), &mut old, &|_| false)
                    .is_empty()
            })
        });
        refusals.extend(goes_back.map(|field| {
            let message = format!(
                "{}: {} would get back a credential that has been changed since. Apply the old files \
                 with today's credential instead",
                wanted.key(),
                field.path
            );
            Error::of(Code::NeedsReplace, message).hint(Hint::Force(Some(wanted.instance.clone())))
        }));
    }
    refusals
}
