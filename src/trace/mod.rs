//! What `--debug` and `--timings` make of the engine's spans and events.

mod debug;
mod timings;

use lodestate_model::Masker;
pub(crate) use timings::Timings;
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt};

use crate::{flags::Global, output::Output};

/// Starts the tracing that the flags ask for. `masker` is that of the run's sessions.
pub(crate) fn start(flags: &Global, output: &Output, masker: &Masker) -> Option<Timings> {
    if !flags.debug && !flags.timings {
        return None;
    }
    let timings = flags.timings.then(Timings::new);
    let debug = flags
        .debug
        .then(|| debug::layer(output.clone(), masker.clone()));
    // Libraries trace headers and bodies, which hold credentials that no masker has seen.
    let ours = filter_fn(|metadata| metadata.target().starts_with("lodestate"));
    let layers = Layer::and_then(debug, timings.clone()).with_filter(ours);
    // A program that embeds the command line may have a subscriber of its own, and then keeps it.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layers));
    timings
}
