//! The `rowferry` command.

mod cli;

fn main() -> std::process::ExitCode {
    cli::run(wild::args_os()).into()
}
