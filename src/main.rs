//! The `lodestate` binary.

/// A run is mostly JSON trees, which are millions of small allocations on several threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lodestate::Cli::new().run()
}
