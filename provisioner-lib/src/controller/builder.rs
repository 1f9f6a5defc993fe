//! From a backend and its options to a controller that is connected and allowed to work.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::EventSource;
use kube::{Client, Config};
use prometheus::Registry;

use super::{
    Context, Controller, RunError,
    backend::{Backend, Erased},
    gauges,
    identity::Identity,
    journal::{self, Location},
    office::Office,
    setup,
    storage::Holders,
};
use crate::{
    Capabilities, Options, Provisioner, Role,
    cluster::{self, Cluster},
    election::{self, Elector, JournalRecord},
    events::Events,
    metrics::{Metrics, Server},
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
    metrics_port: Option<u16>,
    metrics_address: Option<String>,
    metrics_path: Option<String>,
}

impl Builder {
    pub(super) fn new(name: String, provisioner: impl Provisioner) -> Self {
        let capabilities = provisioner.capabilities();
        let (csi_driver, revision) =
            (capabilities.csi_driver.clone(), capabilities.revision.clone());
        Self {
            identity: Identity { name, csi_driver, revision, ..Identity::default() },
            capabilities,
            provisioner: Box::new(provisioner),
            options: Options::default(),
            registry: Registry::new(),
            kube_config: None,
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

    /// Registers the metrics here, whether or not the built-in server runs. That server shows
    /// everything in the registry. One registry serves one controller.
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
        let roles = setup::roles(&self.options, &self.capabilities, &self.identity)
            .map_err(RunError::Options)?;
        self.identity.attach_finalizer = roles.contains(&Role::Attach).then(|| {
            format!("external-attacher/{}", election::sidecar_lease_name(self.identity.driver()))
        });
        let server = self.bind().await?;
        let metrics =
            Metrics::register(&self.registry, &self.identity.name).map_err(RunError::registry)?;
        let config = match self.kube_config.take() {
            Some(config) => config,
            None => cluster::load_config(self.options.kubeconfig.as_deref())
                .await
                .map_err(RunError::Cluster)?,
        };
        let home = cluster::home_namespace(&config);
        let journal = Location {
            namespace: self.options.journal_namespace.clone().unwrap_or_else(|| home.clone()),
            scope: self.options.journal_scope.clone().unwrap_or_else(|| self.identity.name.clone()),
        };
        let holder = format!("{}_{}", hostname(), text::random_suffix(12));
        let elected = roles.iter().filter(|_| self.options.leader_election);
        let leases: Vec<_> = elected
            .map(|role| self.lease(*role, &home, &journal, &holder))
            .collect::<Result<_, _>>()?;
        let cluster = Cluster::new(
            connect(config.clone())?,
            self.options.kube_api_concurrency.get(),
            self.options.kube_api_timeout,
        );
        check_permissions(
            &cluster,
            &config,
            setup::permissions(&roles, &self.capabilities, &journal.namespace, &leases),
        )
        .await?;
        let offices = self.offices(&roles, leases, &cluster, config, &metrics)?;

        let source =
            EventSource { component: Some(format!("{}_{holder}", self.identity.name)), host: None };
        let (events, event_writers) =
            Events::start(&cluster, source, metrics.events_dropped.clone());
        let driver = self.identity.driver();
        let context = Arc::new(Context {
            csi_identity: format!(
                "{}-{}-{driver}",
                Timestamp::now().as_millisecond(),
                fastrand::u32(..10_000)
            ),
            backend: Backend::new(self.provisioner, self.options.timeout, metrics.clone()),
            holders: Holders::new(cluster.clone()),
            identity: self.identity,
            roles,
            options: self.options,
            capabilities: self.capabilities,
            caches: Arc::default(),
            leader: Default::default(),
            journal_location: journal,
            cluster,
            events,
            metrics,
        });
        gauges::register(&self.registry, &context).map_err(RunError::registry)?;
        Ok(Controller { context, offices, server, registry: self.registry, event_writers })
    }

    fn settle_options(&mut self) -> Result<(), String> {
        let options = &mut self.options;
        options.metrics_port = self.metrics_port.unwrap_or(options.metrics_port);
        options.metrics_address =
            self.metrics_address.take().unwrap_or(options.metrics_address.clone());
        options.metrics_path = self.metrics_path.take().unwrap_or(options.metrics_path.clone());
        self.identity.name = options.provisioner_name.clone().unwrap_or(self.identity.name.clone());
        if !text::is_qualified_name(&self.identity.name.to_ascii_lowercase()) {
            return Err(format!(
                "--provisioner-name: no StorageClass can name {:?}; use a name like example.com/disk",
                self.identity.name
            ));
        }
        options.validate()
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

    fn lease(
        &self,
        role: Role,
        home: &str,
        journal: &Location,
        holder: &str,
    ) -> Result<election::Settings, RunError> {
        let options = &self.options;
        Ok(election::Settings {
            namespace: options.leader_election_namespace.as_deref().unwrap_or(home).into(),
            name: setup::lease_name(role, options, &self.identity).map_err(RunError::Options)?,
            identity: holder.into(),
            journal: JournalRecord {
                namespace: journal.namespace.clone(),
                scope: journal.scope.clone(),
                format: journal::FORMAT,
            },
            keeps_journal: role == Role::Provision,
            lease_duration: options.leader_election_lease_duration,
            renew_deadline: options.leader_election_renew_deadline,
            retry_period: options.leader_election_retry_period,
        })
    }

    fn offices(
        &self,
        roles: &[Role],
        leases: Vec<election::Settings>,
        cluster: &Cluster,
        mut config: Config,
        metrics: &Metrics,
    ) -> Result<Vec<Office>, RunError> {
        // kube's own retries would hide a failed renewal for minutes.
        config.default_retry = false;
        let client = connect(config)?;
        // Leaves time to try again on another connection.
        let timeout =
            self.options.kube_api_timeout.min(self.options.leader_election_renew_deadline / 2);
        let mut leases = leases.into_iter();
        let office = |role: &Role| {
            metrics.leader.with_label_values(&[role.to_string()]);
            let foreign_holder = metrics.foreign_holder.with_label_values(&[role.to_string()]);
            let elector = |lease| {
                Elector::new(cluster.through(client.clone(), 1, timeout), lease, foreign_holder)
            };
            Office { role: *role, elector: leases.next().map(elector) }
        };
        Ok(roles.iter().map(office).collect())
    }
}

fn connect(config: Config) -> Result<Client, RunError> {
    let url = config.cluster_url.clone();
    Client::try_from(config).map_err(|error| {
        RunError::Cluster(format!("cannot make a client for {url}: {}", text::with_causes(&error)))
    })
}

async fn check_permissions(
    cluster: &Cluster,
    config: &Config,
    needed: Vec<cluster::Permission>,
) -> Result<(), RunError> {
    let missing = cluster.missing(needed).await.map_err(|error| {
        let (url, cause) = (&config.cluster_url, error.cause());
        RunError::Cluster(format!("cannot use the Kubernetes API server at {url}: {cause}"))
    })?;
    let mut missing: Vec<_> = missing.iter().map(ToString::to_string).collect();
    missing.sort();
    missing.dedup();
    if missing.is_empty() { Ok(()) } else { Err(RunError::Permissions(missing)) }
}

fn hostname() -> String {
    hostname::get().map_or_else(|_| "unknown".into(), |name| name.to_string_lossy().into())
}
