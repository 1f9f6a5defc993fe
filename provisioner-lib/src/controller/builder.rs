//! From a backend and its options to a controller that is connected and allowed to work.

use std::sync::Arc;

use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::EventSource;
use kube::{Client, Config};
use prometheus::Registry;

use super::{
    connection::Connection,
    error::RunError,
    handle::{Handle, Vitals},
    leases::RoleLease,
    permissions,
    readiness::Readiness,
    run::Controller,
    setup,
};
use crate::{
    Capabilities, Options, Provisioner, Role,
    cluster::{self, Cluster, Events},
    election::{self, Elector, JournalRecord},
    journal::{self, Location},
    metrics::{self, Metrics, Readings, Server, SidecarSeries},
    runtime::{
        Backend, Erased, Identity, Installed, OwnNode, Reporter, RoleBuilder, Runtime, Watches,
    },
    text,
};

/// Settings for a [`Controller`]. What is set here wins over the [`Options`], in any order.
#[must_use]
pub struct Builder {
    identity: Identity,
    provisioner: Box<dyn Erased>,
    capabilities: Capabilities,
    options: Options,
    registry: Registry,
    kube_config: Option<Config>,
    client: Option<Client>,
    handle: Handle,
    metrics_port: Option<u16>,
    metrics_address: Option<String>,
    metrics_path: Option<String>,
}

impl Controller {
    /// Begins a controller for the StorageClasses whose provisioner is `name`.
    pub fn builder(name: impl Into<String>, provisioner: impl Provisioner) -> Builder {
        Builder::new(name.into(), provisioner)
    }
}

impl Builder {
    fn new(name: String, provisioner: impl Provisioner) -> Self {
        let capabilities = provisioner.capabilities();
        let Capabilities { csi_driver, host_attribute, revision, own_node, .. } =
            capabilities.clone();
        let (additional_names, node) = (Vec::new(), own_node.map(OwnNode::new));
        Self {
            identity: Identity {
                name,
                additional_names,
                csi_driver,
                host_attribute,
                revision,
                node,
            },
            capabilities,
            provisioner: Box::new(provisioner),
            options: Options::default(),
            registry: Registry::new(),
            kube_config: None,
            client: None,
            handle: Handle::default(),
            metrics_port: None,
            metrics_address: None,
            metrics_path: None,
        }
    }

    /// The common flags. A `provisioner_name` among them replaces the builder's name.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Also serves the classes and PVs of another name, such as a former one.
    pub fn additional_name(mut self, name: impl Into<String>) -> Self {
        self.identity.additional_names.push(name.into());
        self
    }

    /// Connects with this, in place of a kubeconfig or the pod's service account.
    pub fn kube_config(mut self, config: Config) -> Self {
        self.kube_config = Some(config);
        self
    }

    /// Works through this client, as in an operator that has one. It renews Leases through it too,
    /// unless it also has a [`kube_config`](Self::kube_config) for the same cluster.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    /// Connects a handle to the controller, once that is built.
    pub fn handle(mut self, handle: Handle) -> Self {
        self.handle = handle;
        self
    }

    /// Registers the metrics here, whether or not the built-in server runs. That server shows
    /// everything in the registry.
    ///
    /// A build that fails registers nothing, and one that succeeds replaces the series of controllers
    /// that have ended. If several share a registry, their series get the label `provisioner`.
    pub fn registry(mut self, registry: Registry) -> Self {
        self.registry = registry;
        self
    }

    /// As `--metrics-port`: 0 opens no socket.
    pub fn metrics_port(mut self, port: u16) -> Self {
        self.metrics_port = Some(port);
        self
    }

    /// As `--metrics-address`.
    pub fn metrics_address(mut self, address: impl Into<String>) -> Self {
        self.metrics_address = Some(address.into());
        self
    }

    /// As `--metrics-path`.
    pub fn metrics_path(mut self, path: impl Into<String>) -> Self {
        self.metrics_path = Some(path.into());
        self
    }

    /// [`build`](Self::build)s the controller and [`run`](Controller::run)s it.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let mut shutdown = std::pin::pin!(shutdown);
        tokio::select! {
            controller = self.build() => controller?.run(shutdown).await,
            () = &mut shutdown => Ok(()),
        }
    }

    /// Checks the options, opens the metrics port, connects and checks its permissions.
    pub async fn build(mut self) -> Result<Controller, RunError> {
        self.settle_options().map_err(RunError::Options)?;
        let roles = setup::roles(&self.options, &self.capabilities, &self.identity)?;
        let operations = setup::operations(&roles, &self.capabilities);
        let server = self.bind().await?;
        let series = Registry::new();
        let metrics = self.register_metrics(&series).map_err(RunError::registry)?;
        let connection =
            Connection::open(self.client.take(), self.kube_config.take(), &self.options).await?;
        let home = cluster::home_namespace(&connection.client);
        let journal = Location {
            namespace: self.options.journal_namespace.clone().unwrap_or_else(|| home.clone()),
            scope: self.options.journal_scope.clone().unwrap_or_else(|| self.identity.name.clone()),
        };
        let holder = format!("{}_{}", hostname(), text::random_suffix(12));
        let cluster = Cluster::new(
            connection.client.clone(),
            self.options.kube_api_concurrency.get(),
            self.options.kube_api_timeout,
        );
        let source =
            EventSource { component: Some(format!("{}_{holder}", self.identity.name)), host: None };
        let (events, event_writers) =
            Events::start(&cluster, source, metrics.events_dropped.clone());
        let runtime = Arc::new(Runtime {
            backend: Backend::new(self.provisioner, self.options.timeout, metrics.clone()),
            identity: self.identity,
            options: self.options,
            capabilities: self.capabilities,
            cluster,
            reporter: Reporter { events, metrics },
            stores: Default::default(),
            locks: Default::default(),
            workers: Arc::default(),
        });

        let (mut watches, for_leases) = (Watches::new(&runtime), connection.for_leases()?);
        let (mut leases, mut needed, mut readers) = (Vec::new(), setup::permissions(), Vec::new());
        for (role, install) in roles {
            let mut installed = install(RoleBuilder::new(&runtime, &journal, &mut watches));
            readers.append(&mut installed.readers);
            let mut elector = None;
            if runtime.options.leader_election {
                let settings =
                    lease_settings(&runtime.options, &installed, &home, &journal, &holder)?;
                installed.permissions.extend(setup::lease_permissions(&settings));
                elector = Some(new_elector(&runtime, role, settings, for_leases.clone()));
            }
            if !installed.is_optional {
                needed.append(&mut installed.permissions);
            }
            leases.push(RoleLease::new(&runtime, role, installed, elector));
        }
        let patience = runtime.options.kube_api_startup_wait;
        let api_server = connection.server();
        let checked = permissions::check(&runtime.cluster, &api_server, needed, patience);
        // A liveness probe must not cut the wait short.
        let (path, registry) = (runtime.options.metrics_path.clone(), self.registry.clone());
        let hindrance = || Some("waiting for the API server".into());
        let serving = server.as_ref().map(|it| it.serve_with(path, registry, hindrance, None));
        tokio::select! {
            checked = checked => checked?,
            Some(never) = OptionFuture::from(serving) => match never {},
        }
        if let Some(node) = &runtime.identity.node {
            node.load(&runtime.cluster).await.map_err(RunError::Cluster)?;
        }
        let (watches, readers, registry) = (Arc::new(watches), Arc::from(readers), self.registry);
        Readings::register(&series, Arc::downgrade(&readers)).map_err(RunError::registry)?;
        metrics::publish(&registry, &runtime.identity.name, series, Arc::downgrade(&readers))
            .map_err(RunError::registry)?;
        let readiness = Readiness::new(watches.clone());
        let vitals = Arc::new(Vitals { runtime, readiness, operations });
        self.handle.connect(&vitals);
        Ok(Controller { vitals, watches, leases, readers, server, registry, event_writers })
    }

    fn settle_options(&mut self) -> Result<(), String> {
        let options = &mut self.options;
        options.metrics_port = self.metrics_port.unwrap_or(options.metrics_port);
        options.metrics_address =
            self.metrics_address.take().unwrap_or(options.metrics_address.clone());
        options.metrics_path = self.metrics_path.take().unwrap_or(options.metrics_path.clone());
        options.leader_election &= self.identity.node.is_none();
        self.identity.name = options.provisioner_name.clone().unwrap_or(self.identity.name.clone());
        if !text::is_qualified_name(&self.identity.name.to_ascii_lowercase()) {
            return Err(format!(
                "--provisioner-name: no StorageClass can name {:?}; use a name like example.com/disk",
                self.identity.name
            ));
        }
        options.validate()
    }

    fn register_metrics(&self, series: &Registry) -> prometheus::Result<Metrics> {
        let mut metrics = Metrics::register(series)?;
        if self.options.stock_metrics {
            metrics.sidecar = Some(SidecarSeries::register(series, self.identity.driver())?);
        }
        Ok(metrics)
    }

    async fn bind(&self) -> Result<Option<Server>, RunError> {
        let Options { metrics_address: address, metrics_port: port, .. } = &self.options;
        if *port == 0 {
            return Ok(None);
        }
        let refused = |error| {
            RunError::Metrics(format!(
                "cannot listen on --metrics-address {address} --metrics-port {port}: {error}"
            ))
        };
        Server::bind(address, *port).await.map(Some).map_err(refused)
    }
}

fn lease_settings(
    options: &Options,
    role: &Installed,
    home: &str,
    journal: &Location,
    holder: &str,
) -> Result<election::Settings, RunError> {
    let name = role.lease_name.clone();
    if !text::is_dns_subdomain(&name) {
        return Err(RunError::Options(format!(
            "{name:?} cannot name a Lease; give another as --leader-election-lease-name"
        )));
    }
    Ok(election::Settings {
        namespace: options.leader_election_namespace.as_deref().unwrap_or(home).into(),
        name,
        identity: holder.into(),
        journal: JournalRecord {
            namespace: journal.namespace.clone(),
            scope: journal.scope.clone(),
            format: journal::FORMAT,
        },
        keeps_journal: role.keeps_journal,
        lease_duration: options.leader_election_lease_duration,
        renew_deadline: options.leader_election_renew_deadline,
        retry_period: options.leader_election_retry_period,
    })
}

fn new_elector(
    runtime: &Runtime,
    role: Role,
    lease: election::Settings,
    client: Client,
) -> Elector {
    // Leaves time to try again on another connection.
    let timeout = runtime.options.kube_api_timeout.min(lease.renew_deadline / 2);
    let foreign_holder =
        runtime.reporter.metrics.foreign_holder.with_label_values(&[role.to_string()]);
    Elector::new(runtime.cluster.through(client, 1, timeout), lease, foreign_holder)
}

fn hostname() -> String {
    hostname::get().map_or_else(|_| "unknown".into(), |name| name.to_string_lossy().into())
}
