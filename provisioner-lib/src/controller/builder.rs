//! From a backend and its options to a controller that is connected and allowed to work.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Event, EventSource, Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSINode, StorageClass, VolumeAttachment},
};
use kube::{Client, Config};
use prometheus::Registry;

use super::{
    Context, Controller, PROVISION_ROLE, RunError,
    backend::{Backend, Erased},
    context::Names,
    gauges,
    journal::{self, Location},
    storage::Holders,
};
use crate::{
    Capabilities, Options, Provisioner,
    cluster::{self, Cluster, Permission},
    election::{self, Elector, JournalRecord},
    events::Events,
    metrics::{Metrics, Server},
    provisioner::TopologyKeys,
    text,
};

/// Settings for a [`Controller`]. What is set here wins over the [`Options`], in any order.
#[must_use]
pub struct Builder {
    names: Names,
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
        Self {
            names: Names { own: name, additional: Vec::new() },
            capabilities: provisioner.capabilities(),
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
        self.names.additional.push(name.into());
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
        let server = self.bind().await?;
        let metrics =
            Metrics::register(&self.registry, &self.names.own).map_err(RunError::registry)?;
        let config = match self.kube_config.take() {
            Some(config) => config,
            None => cluster::load_config(self.options.kubeconfig.as_deref())
                .await
                .map_err(RunError::Cluster)?,
        };
        let home = home_namespace(&config);
        let journal = Location {
            namespace: self.options.journal_namespace.clone().unwrap_or_else(|| home.clone()),
            scope: self.options.journal_scope.clone().unwrap_or_else(|| self.names.own.clone()),
        };
        let identity = format!("{}_{}", hostname(), text::random_suffix(12));
        let election = self.election(home, &journal, &identity)?;
        let cluster = self.connect(config.clone())?;
        self.check_permissions(&cluster, &config, &journal, election.as_ref()).await?;

        // kube's own retries would hide a failed renewal for minutes.
        let mut lease_config = config;
        lease_config.default_retry = false;
        let foreign_holder = metrics.foreign_holder.with_label_values(&[PROVISION_ROLE]);
        let lease_client = self.connect(lease_config)?;
        let elector = election.map(|settings| {
            // Leaves time to try again on another connection.
            let timeout = self.options.kube_api_timeout.min(settings.renew_deadline / 2);
            Elector::new(Cluster::new(lease_client.client(), 1, timeout), settings, foreign_holder)
        });

        let source =
            EventSource { component: Some(format!("{}_{identity}", self.names.own)), host: None };
        let (events, event_writers) =
            Events::start(&cluster, source, metrics.events_dropped.clone());
        let driver = self.capabilities.csi_driver.as_ref().unwrap_or(&self.names.own);
        let context = Arc::new(Context {
            csi_identity: format!(
                "{}-{}-{driver}",
                Timestamp::now().as_millisecond(),
                fastrand::u32(..10_000)
            ),
            backend: Backend::new(self.provisioner, self.options.timeout, &metrics.in_flight),
            holders: Holders::new(cluster.clone()),
            names: self.names,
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
        Ok(Controller { context, elector, server, registry: self.registry, event_writers })
    }

    fn settle_options(&mut self) -> Result<(), String> {
        let options = &mut self.options;
        options.metrics_port = self.metrics_port.unwrap_or(options.metrics_port);
        options.metrics_address =
            self.metrics_address.take().unwrap_or(options.metrics_address.clone());
        options.metrics_path = self.metrics_path.take().unwrap_or(options.metrics_path.clone());
        self.names.own = options.provisioner_name.clone().unwrap_or(self.names.own.clone());
        if !text::is_qualified_name(&self.names.own.to_ascii_lowercase()) {
            return Err(format!(
                "--provisioner-name: no StorageClass can name {:?}; use a name like example.com/disk",
                self.names.own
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

    fn election(
        &self,
        home: String,
        journal: &Location,
        identity: &str,
    ) -> Result<Option<election::Settings>, RunError> {
        let options = &self.options;
        if !options.leader_election {
            return Ok(None);
        }
        let name = options.leader_election_lease_name.clone().unwrap_or_else(|| {
            match self.capabilities.csi_driver {
                Some(_) => election::sidecar_lease_name(&self.names.own),
                None => election::go_library_lease_name(&self.names.own),
            }
        });
        if !text::is_dns_subdomain(&name) {
            return Err(RunError::Options(format!(
                "{name:?} cannot name a Lease; give another as --leader-election-lease-name"
            )));
        }
        Ok(Some(election::Settings {
            namespace: options.leader_election_namespace.clone().unwrap_or(home),
            name,
            identity: identity.into(),
            journal: JournalRecord {
                namespace: journal.namespace.clone(),
                scope: journal.scope.clone(),
                format: journal::FORMAT,
            },
            lease_duration: options.leader_election_lease_duration,
            renew_deadline: options.leader_election_renew_deadline,
            retry_period: options.leader_election_retry_period,
        }))
    }

    fn connect(&self, config: Config) -> Result<Cluster, RunError> {
        let url = config.cluster_url.clone();
        let unusable = |error| {
            RunError::Cluster(format!(
                "cannot make a client for {url}: {}",
                text::with_causes(&error)
            ))
        };
        let client = Client::try_from(config).map_err(unusable)?;
        Ok(Cluster::new(
            client,
            self.options.kube_api_concurrency.get(),
            self.options.kube_api_timeout,
        ))
    }

    /// Covers what every volume needs. Secrets, snapshots and attribute classes are needed only by
    /// the claims that use them, and those get the refusal as an event.
    async fn check_permissions(
        &self,
        cluster: &Cluster,
        config: &Config,
        journal: &Location,
        election: Option<&election::Settings>,
    ) -> Result<(), RunError> {
        let journal_verbs =
            Permission::on::<ConfigMap>(&["get", "list", "watch", "create", "update", "delete"]);
        let mut needed: Vec<_> = Permission::on::<PersistentVolume>(&[
            "get", "list", "watch", "create", "patch", "delete",
        ])
        .chain(Permission::on::<PersistentVolumeClaim>(&["get", "list", "watch", "patch"]))
        .chain(Permission::on::<StorageClass>(&["get", "list", "watch"]))
        .chain(Permission::on::<Node>(&["get", "list", "watch"]))
        .chain(Permission::on::<VolumeAttachment>(&["list", "watch"]))
        .chain(Permission::on::<Event>(&["create", "patch"]))
        .chain(journal_verbs.map(|permission| permission.within(&journal.namespace)))
        .collect();
        if self.capabilities.topology == TopologyKeys::FromCsiNode {
            needed.extend(Permission::on::<CSINode>(&["list", "watch"]));
        }
        if let Some(lease) = election {
            let verbs = Permission::on::<Lease>(&["get", "update"])
                .map(|permission| permission.named(&lease.name));
            needed.extend(
                verbs
                    .chain(Permission::on::<Lease>(&["create"]))
                    .map(|permission| permission.within(&lease.namespace)),
            );
        }
        let unreachable = |error: cluster::ApiError| {
            RunError::Cluster(format!(
                "cannot use the Kubernetes API server at {}: {}",
                config.cluster_url,
                error.cause()
            ))
        };
        let missing = cluster.missing(needed).await.map_err(unreachable)?;
        if missing.is_empty() {
            Ok(())
        } else {
            Err(RunError::Permissions(missing.iter().map(ToString::to_string).collect()))
        }
    }
}

/// The pod's namespace, else the kubeconfig's.
fn home_namespace(config: &Config) -> String {
    let mounted = || {
        std::fs::read_to_string(Path::new(
            "/var/run/secrets/kubernetes.io/serviceaccount/namespace",
        ))
        .ok()
    };
    let pods = std::env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty()).or_else(mounted);
    pods.map_or_else(|| config.default_namespace.clone(), |name| name.trim().into())
}

fn hostname() -> String {
    hostname::get().map_or_else(|_| "unknown".into(), |name| name.to_string_lossy().into())
}
