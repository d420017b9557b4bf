//! Acme's own Lodestate: every command and standard component, with two units and a
//! provider of its own.

mod directory;
mod team;

fn main() -> std::process::ExitCode {
    lodestate::Cli::new()
        .unit::<team::TeamUnit>()
        .unit::<directory::DirectoryUnit>()
        .provider(directory::PROVIDER, directory::Folder)
        .run()
}
