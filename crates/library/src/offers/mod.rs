//! Outputs between projects: the unit that offers them, and the one that reads them.

mod entities;
mod mocks;
mod reader;
mod writer;

use lodestate_model::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add::<reader::Reader>().add::<writer::Writer>();
}
