//! What a provisioner's `main` does once it has parsed its flags.

use std::{fmt::Display, process::ExitCode};

use prometheus::Registry;

use super::{Command, Inspector, inspector::name};
use crate::{Builder, Controller, Error, Options, Provisioner, shutdown_signal};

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

fn fail(error: impl Display) -> ExitCode {
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
