//! Who wants which object, over the whole project.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use lodestate_model::{Key, Mode, question::Defined};

use crate::{
    Error, Result,
    evaluate::{Pass, Wanted, problems},
    kinds,
    state::Slot,
};

pub(crate) struct Claim {
    /// The declaration that counts.
    pub(crate) wanted: Arc<Wanted>,
    /// The indices of all the instances that declare it.
    pub(crate) instances: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct Claims {
    /// In dependency order.
    pub(crate) slots: IndexMap<Slot, Claim>,
    /// The project's CustomResourceDefinitions, by the cluster, group and kind that they define.
    definitions: HashMap<(String, String, String), Slot>,
}

impl Claims {
    /// Instances may share an object only if they declare it alike.
    pub(crate) fn gather(pass: &Pass) -> Result<Self> {
        let (mut claims, mut clashes) = (Self::default(), Vec::new());
        for (index, wanted) in pass
            .results()
            .flat_map(|(index, result)| result.objects.iter().map(move |wanted| (index, wanted)))
        {
            let first = || Claim { wanted: wanted.clone(), instances: Vec::new() };
            let claim = claims.slots.entry(wanted.slot.clone()).or_insert_with(first);
            match (claim.wanted.object.mode, wanted.object.mode) {
                (Mode::Ensure, Mode::Own) => claim.wanted = wanted.clone(),
                (_, Mode::Ensure) => {}
                _ if claim.wanted.digest != wanted.digest => {
                    let (key, name, other) =
                        (wanted.key(), pass.run.name(index), pass.run.name(claim.wanted.instance));
                    let who = if name == other {
                        format!("`{name}` declares {key} twice,")
                    } else {
                        format!("`{other}` and `{name}` both declare {key},")
                    };
                    clashes.push((
                        index,
                        Error::new(format!("{who} differently: give one of them another name")),
                    ));
                }
                _ => {}
            }
            if claim.instances.last() != Some(&index) {
                claim.instances.push(index);
            }
            if kinds::is_definition(wanted.key()) && wanted.object.mode == Mode::Own {
                let Defined { group, kind, .. } = Defined::of(wanted.body());
                claims.definitions.insert((wanted.key().target.clone(), group, kind), wanted.slot.clone());
            }
        }
        problems(&pass.run, clashes).map(|()| claims)
    }

    /// The claim of those that own or ensure `key`.
    pub(crate) fn owner(&self, key: &Key) -> Option<&Claim> {
        self.slots.get(&Slot::owned(key))
    }

    /// The claim on the definition of the kind of `key`.
    pub(crate) fn definition(&self, key: &Key) -> Option<&Claim> {
        self.slots.get(self.definitions.get(&(key.target.clone(), key.group.clone(), key.kind.clone()))?)
    }
}
