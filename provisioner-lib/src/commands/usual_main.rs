//! The whole of a provisioner's `main`.

use std::{process::ExitCode, rc::Rc};

use clap::{ArgMatches, FromArgMatches, Parser};
use futures::future::LocalBoxFuture;
use kube::Client;
use prometheus::Registry;

use super::{
    Command, Inspector, Listing, command_line,
    program::{fail, serve},
};
use crate::{
    Builder, Controller, Error, Handle, Options, ProvisionRequest, Provisioner,
    controller::Connection,
};

type Preview<F> = Box<dyn Fn(&F, &ProvisionRequest) -> Result<Vec<String>, Error>>;
type List<F> = Box<dyn Fn(&F) -> LocalBoxFuture<'_, Result<Listing, Error>>>;

/// The usual `main`: it reads your flags `F` and the library's, sets up logging, and serves until
/// SIGTERM or runs a subcommand.
///
/// If one of your flags has the name of one of the library's, yours keeps it, and the library's
/// becomes `--lib-NAME`. Yours go before a subcommand. `status` and `orphans` are always there.
///
/// ```no_run
/// # use provisioner_lib::*;
/// # struct Filer(String);
/// # impl Provisioner for Filer {
/// #     async fn provision(&self, _: &ProvisionRequest) -> Result<Volume, Error> { Err("".into()) }
/// #     async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> { Ok(()) }
/// #     async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> { Err("".into()) }
/// # }
/// use provisioner_lib::{clap, commands::Program};
///
/// #[derive(clap::Parser)]
/// struct Flags {
///     #[arg(long)]
///     server: String,
/// }
///
/// #[tokio::main]
/// async fn main() -> std::process::ExitCode {
///     Program::new("example.com/filer").run(async |flags: Flags, _| Ok(Filer(flags.server))).await
/// }
/// ```
#[must_use]
pub struct Program<F> {
    name: String,
    additional_names: Vec<&'static str>,
    defaults: Vec<(String, String)>,
    preview: Option<Preview<F>>,
    list: Option<List<F>>,
}

/// What a [`Program`]'s backend may keep.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The controller's own client.
    pub client: Client,
    /// What the metrics server shows.
    pub registry: Registry,
    /// Reaches the controller once it runs.
    pub handle: Handle,
    /// The library's flags.
    pub options: Options,
}

impl<F: Parser + 'static> Program<F> {
    /// A program for the StorageClasses whose provisioner is `name`.
    pub fn new(name: impl Into<String>) -> Self {
        let (additional_names, defaults) = Default::default();
        Self { name: name.into(), additional_names, defaults, preview: None, list: None }
    }

    /// Also serves the classes and PVs of another name, unless `--provisioner-name` changes its own.
    pub fn additional_name(mut self, name: &'static str) -> Self {
        self.additional_names.push(name);
        self
    }

    /// Changes the default of one of the library's flags, such as `worker-threads`.
    pub fn flag_default(mut self, flag: impl Into<String>, value: impl Into<String>) -> Self {
        self.defaults.push((flag.into(), value.into()));
        self
    }

    /// Adds the subcommand `check`. See [`Inspector::preview`].
    pub fn preview(
        mut self,
        preview: impl Fn(&F, &ProvisionRequest) -> Result<Vec<String>, Error> + 'static,
    ) -> Self {
        self.preview = Some(Box::new(preview));
        self
    }

    /// Lets `orphans` find storage that no PV names. Without it, it shows only the journal's entries.
    pub fn list(mut self, list: impl AsyncFn(&F) -> Result<Listing, Error> + 'static) -> Self {
        let list = Rc::new(list);
        self.list = Some(Box::new(move |flags| {
            let list = list.clone();
            Box::pin(async move { list(flags).await })
        }));
        self
    }

    /// Returns the status to exit with. The backend is made only if there is no subcommand.
    pub async fn run<P: Provisioner>(
        self,
        backend: impl AsyncFnOnce(F, Context) -> Result<P, Error>,
    ) -> ExitCode {
        let offers = |subcommand: &str| match subcommand {
            "check" => self.preview.is_some(),
            other => ["orphans", "status"].contains(&other),
        };
        let mut line = match command_line::join(F::command(), &self.defaults, offers) {
            Ok(line) => line,
            Err(problem) => return fail(problem),
        };
        let outcome = match line.try_get_matches_from_mut(std::env::args_os()) {
            Ok(matches) => self.obey(&matches, backend).await,
            Err(error) => Err(error),
        };
        outcome.unwrap_or_else(|error| {
            let error = error.format(&mut line);
            let _ = error.print();
            ExitCode::from(if error.use_stderr() { 2 } else { 0 })
        })
    }

    async fn obey<P: Provisioner>(
        &self,
        matches: &ArgMatches,
        backend: impl AsyncFnOnce(F, Context) -> Result<P, Error>,
    ) -> Result<ExitCode, clap::Error> {
        let (options, flags) = (command_line::options(matches)?, F::from_arg_matches(matches));
        options.logging.init();
        let flags = match matches.subcommand_name() {
            None => {
                let flags = flags?;
                let controller =
                    self.controller(&options, async |it| backend(flags, it).await).await;
                return Ok(match controller {
                    Ok(controller) => serve(controller, options).await,
                    Err(error) => fail(error),
                });
            }
            Some("check") => Some(flags?),
            Some("orphans") if self.list.is_some() => Some(flags?),
            Some(_) => None,
        };
        let command = Command::from_arg_matches(matches)?;
        Ok(command.run(&options, &Inspection { program: self, flags }).await)
    }

    async fn controller<P: Provisioner>(
        &self,
        options: &Options,
        backend: impl AsyncFnOnce(Context) -> Result<P, Error>,
    ) -> Result<Builder, Error> {
        let Connection { client, config } = Connection::open(None, None, options).await?;
        let (registry, handle) = Default::default();
        let context = Context { client, registry, handle, options: options.clone() };
        let mut controller = Controller::builder(&self.name, backend(context.clone()).await?)
            .client(context.client)
            .registry(context.registry)
            .handle(context.handle);
        if options.provisioner_name.as_ref().is_none_or(|name| *name == self.name) {
            controller =
                self.additional_names.iter().copied().fold(controller, Builder::additional_name);
        }
        Ok(config.into_iter().fold(controller, Builder::kube_config))
    }
}

struct Inspection<'a, F> {
    program: &'a Program<F>,
    /// `None` for a subcommand that can do without them.
    flags: Option<F>,
}

impl<F> Inspector for Inspection<'_, F> {
    fn default_name(&self) -> &str {
        &self.program.name
    }

    fn additional_names(&self) -> &[&str] {
        &self.program.additional_names
    }

    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error> {
        let offered = self.program.preview.as_ref().zip(self.flags.as_ref());
        let (preview, flags) = offered.ok_or("this provisioner has no preview")?;
        preview(flags, request)
    }

    async fn list(&self) -> Result<Listing, Error> {
        let Some((list, flags)) = self.program.list.as_ref().zip(self.flags.as_ref()) else {
            let caveat =
                "this provisioner cannot list its storage, so only journal entries are shown";
            return Ok(Listing { caveats: vec![caveat.into()], ..Listing::default() });
        };
        list(flags).await
    }
}
