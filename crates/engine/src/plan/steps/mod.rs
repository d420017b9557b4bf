//! The operations on servers, and how they read. `plan/servers/` decides on them.

mod step;
mod view;

pub(crate) use step::{Disks, Leaving, Procedure, Step, Task};
pub(crate) use view::describe;
