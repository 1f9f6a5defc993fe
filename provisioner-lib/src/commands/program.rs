//! What a provisioner's `main` does once it has parsed its flags.

use std::{env, ffi::OsString, fmt::Display, process::ExitCode};

use clap::Subcommand;
use prometheus::Registry;

use super::{Command, Inspector, inspector::name};
use crate::{Builder, Controller, Error, Options, Provisioner, shutdown_signal};

/// The command line, to be parsed. If it has a subcommand, the lines of `PROVISIONER_FLAGS` come
/// first, so that a subcommand that is run in the controller's pod has the controller's settings.
pub fn arguments() -> Vec<OsString> {
    let mut arguments = Vec::from_iter(env::args_os());
    let is_subcommand = |it: &OsString| it.to_str().is_some_and(Command::has_subcommand);
    let Some(before) = arguments.iter().skip(1).position(is_subcommand) else { return arguments };
    // Repeated flags add up only on one side of the subcommand, so all go after it, unless the
    // word may be a flag's value.
    let previous = arguments[before].to_string_lossy();
    let is_certain = before == 0 || !previous.starts_with('-') || previous.contains('=');
    if is_certain {
        arguments[1..=before + 1].rotate_right(1);
    }
    let (at, flags) =
        (1 + usize::from(is_certain), env::var("PROVISIONER_FLAGS").unwrap_or_default());
    arguments.splice(at..at, flags.lines().filter(|flag| !flag.is_empty()).map(Into::into));
    arguments
}

/// Sets up logging, and runs the subcommand if there is one. Otherwise it makes the backend, which
/// may register metrics, and [serves](serve) it under the inspector's names.
pub async fn main<P: Provisioner>(
    command: Option<&Command>,
    options: &Options,
    inspector: &impl Inspector,
    backend: impl AsyncFnOnce(&Registry) -> Result<P, Error>,
) -> ExitCode {
    options.logging.init();
    if let Some(command) = command {
        return command.run(options, inspector).await;
    }
    let registry = Registry::new();
    let mut controller = match backend(&registry).await {
        Ok(backend) => Controller::builder(inspector.default_name(), backend).registry(registry),
        Err(error) => return fail(error),
    };
    if name(options, inspector) == inspector.default_name() {
        let names = inspector.additional_names().iter().copied();
        controller = names.fold(controller, Builder::additional_name);
    }
    serve(controller, options.clone()).await
}

/// Sets up logging, and runs a controller until SIGTERM or SIGINT. An error is printed, and makes
/// the status 1.
pub async fn serve(controller: Builder, options: Options) -> ExitCode {
    options.logging.init();
    controller
        .options(options)
        .run(shutdown_signal())
        .await
        .map_or_else(fail, |()| ExitCode::SUCCESS)
}

pub(super) fn fail(error: impl Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
