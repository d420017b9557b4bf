//! The `lodestate` binary.

fn main() -> std::process::ExitCode {
    lodestate::Cli::new().run()
}
