//! The library's public API as it was released, written as code that uses all of it.
//!
//! Nothing here runs. It stops compiling when an item is removed, a signature changes, a type loses
//! a trait, a future stops being `Send`, or a trait or exhaustive type demands more of its users.
//! Add lines when a release adds to the API, and never change one.

#![allow(dead_code, unused_imports, clippy::all, reason = "a listing, which is only compiled")]

use std::{
    collections::{BTreeMap, HashMap},
    fmt::{Debug, Display},
    hash::Hash,
    num::NonZeroUsize,
    path::PathBuf,
    process::ExitCode,
    str::FromStr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use provisioner_lib::{
    self as lib,
    k8s_openapi::{self, api::core::v1 as core_v1},
    kube,
    prometheus::{self, Registry},
};
use serde::Serialize;

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

#[rustfmt::skip]
mod root_api {
    use provisioner_lib::*;
    use super::*;

    fn abandoned_variant_cannot_tell(a0: String) -> Abandoned { Abandoned::CannotTell(a0) }
    fn abandoned_variants(it: Abandoned) { match it { Abandoned::Removed | Abandoned::Absent | Abandoned::CannotTell(..) => {} _ => {} } }
    fn abandoned_traits(it: Abandoned) -> impl Clone + Debug + Eq + PartialEq + Send + Sync + Unpin { it }

    fn attachment_field_node_name(it: &Attachment) -> &String { &it.node_name }
    fn attachment_field_node_id(it: &Attachment) -> &String { &it.node_id }
    fn attachment_traits(it: Attachment) -> impl Clone + Debug + Default + Eq + PartialEq + Send + Sync + Unpin { it }

    fn attributes_class_field_name(it: &AttributesClass) -> &String { &it.name }
    fn attributes_class_field_parameters(it: &AttributesClass) -> &BTreeMap<String, String> { &it.parameters }
    fn attributes_class_traits(it: AttributesClass) -> impl Clone + Debug + Default + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    struct LeastBooleanFlag;
    impl BooleanFlag for LeastBooleanFlag {
        fn boolean(self, _: bool) -> Self { unreachable!() }
    }
    fn boolean_flag_boolean<T: BooleanFlag>(it: T, default: bool) -> T { T::boolean(it, default) }
    fn boolean_flag_for_arg(it: clap::Arg) -> impl BooleanFlag { it }

    fn builder_options(it: Builder, options: Options) -> Builder { Builder::options(it, options) }
    fn builder_additional_name(it: Builder, name: impl Into<String>) -> Builder { Builder::additional_name(it, name) }
    fn builder_kube_config(it: Builder, config: kube::Config) -> Builder { Builder::kube_config(it, config) }
    fn builder_registry(it: Builder, registry: Registry) -> Builder { Builder::registry(it, registry) }
    fn builder_metrics_port(it: Builder, port: u16) -> Builder { Builder::metrics_port(it, port) }
    fn builder_metrics_address(it: Builder, address: impl Into<String>) -> Builder { Builder::metrics_address(it, address) }
    fn builder_metrics_path(it: Builder, path: impl Into<String>) -> Builder { Builder::metrics_path(it, path) }
    async fn builder_run(it: Builder, shutdown: impl Future<Output = ()>) -> Result<(), RunError> { Builder::run(it, shutdown).await }
    fn builder_run_is_send(it: Builder, shutdown: impl Future<Output = ()> + Send) { drop(sendable(Builder::run(it, shutdown))) }
    async fn builder_build(it: Builder) -> Result<Controller, RunError> { sendable(Builder::build(it)).await }
    fn builder_traits(it: Builder) -> impl Send + Sync + Unpin { it }

    fn capabilities_block_mode(it: Capabilities) -> Capabilities { Capabilities::block_mode(it) }
    fn capabilities_snapshots(it: Capabilities) -> Capabilities { Capabilities::snapshots(it) }
    fn capabilities_clones(it: Capabilities) -> Capabilities { Capabilities::clones(it) }
    fn capabilities_attributes_classes(it: Capabilities) -> Capabilities { Capabilities::attributes_classes(it) }
    fn capabilities_attachment(it: Capabilities) -> Capabilities { Capabilities::attachment(it) }
    fn capabilities_expansion(it: Capabilities) -> Capabilities { Capabilities::expansion(it) }
    fn capabilities_modification(it: Capabilities) -> Capabilities { Capabilities::modification(it) }
    fn capabilities_modifier_annotations(it: Capabilities, keys: impl IntoIterator<Item: Into<String>>) -> Capabilities { Capabilities::modifier_annotations(it, keys) }
    fn capabilities_revision(it: Capabilities, revision: impl Into<String>) -> Capabilities { Capabilities::revision(it, revision) }
    fn capabilities_claim_metadata(it: Capabilities) -> Capabilities { Capabilities::claim_metadata(it) }
    fn capabilities_node_labels(it: Capabilities) -> Capabilities { Capabilities::node_labels(it) }
    fn capabilities_node_annotations(it: Capabilities) -> Capabilities { Capabilities::node_annotations(it) }
    fn capabilities_csi_driver(it: Capabilities, name: impl Into<String>) -> Capabilities { Capabilities::csi_driver(it, name) }
    fn capabilities_topology_keys(it: Capabilities, keys: impl IntoIterator<Item: Into<String>>) -> Capabilities { Capabilities::topology_keys(it, keys) }
    fn capabilities_csi_topology(it: Capabilities) -> Capabilities { Capabilities::csi_topology(it) }
    fn capabilities_visibility_lag(it: Capabilities, lag: Duration) -> Capabilities { Capabilities::visibility_lag(it, lag) }
    fn capabilities_traits(it: Capabilities) -> impl Clone + Debug + Default + Send + Sync + Unpin { it }

    fn checkpoint_field_storage_id(it: &Checkpoint) -> &Option<String> { &it.storage_id }
    fn checkpoint_field_data(it: &Checkpoint) -> &Option<String> { &it.data }
    fn checkpoint_traits(it: Checkpoint) -> impl Clone + Debug + Default + Eq + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    fn claim_field_namespace(it: &Claim) -> &String { &it.namespace }
    fn claim_field_name(it: &Claim) -> &String { &it.name }
    fn claim_field_uid(it: &Claim) -> &String { &it.uid }
    fn claim_field_bytes(it: &Claim) -> &u64 { &it.bytes }
    fn claim_field_limit_bytes(it: &Claim) -> &Option<u64> { &it.limit_bytes }
    fn claim_field_access_modes(it: &Claim) -> &Vec<String> { &it.access_modes }
    fn claim_field_volume_mode(it: &Claim) -> &VolumeMode { &it.volume_mode }
    fn claim_field_untrusted_labels(it: &Claim) -> &BTreeMap<String, String> { &it.untrusted_labels }
    fn claim_field_untrusted_annotations(it: &Claim) -> &BTreeMap<String, String> { &it.untrusted_annotations }
    fn claim_traits(it: Claim) -> impl Clone + Debug + Default + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    fn class_field_name(it: &Class) -> &String { &it.name }
    fn class_field_provisioner(it: &Class) -> &String { &it.provisioner }
    fn class_field_parameters(it: &Class) -> &BTreeMap<String, String> { &it.parameters }
    fn class_field_annotations(it: &Class) -> &BTreeMap<String, String> { &it.annotations }
    fn class_field_reclaim_policy(it: &Class) -> &ReclaimPolicy { &it.reclaim_policy }
    fn class_field_mount_options(it: &Class) -> &Vec<String> { &it.mount_options }
    fn class_field_allowed_topologies(it: &Class) -> &Vec<core_v1::TopologySelectorTerm> { &it.allowed_topologies }
    fn class_field_waits_for_consumer(it: &Class) -> &bool { &it.waits_for_consumer }
    fn class_traits(it: Class) -> impl Clone + Debug + Default + From<k8s_openapi::api::storage::v1::StorageClass> + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    fn controller_builder(name: impl Into<String>, provisioner: impl Provisioner) -> Builder { Controller::builder(name, provisioner) }
    async fn controller_run(it: Controller, shutdown: impl Future<Output = ()>) -> Result<(), RunError> { Controller::run(it, shutdown).await }
    fn controller_run_is_send(it: Controller, shutdown: impl Future<Output = ()> + Send) { drop(sendable(Controller::run(it, shutdown))) }
    fn controller_traits(it: Controller) -> impl Send + Sync + Unpin { it }

    fn data_source_variant_snapshot(it: DataSource) -> Option<(String, String,)> { if let DataSource::Snapshot { name, handle, .. } = it { Some((name, handle,)) } else { None } }
    fn data_source_variant_clone(it: DataSource) -> Option<(String, String,)> { if let DataSource::Clone { name, handle, .. } = it { Some((name, handle,)) } else { None } }
    fn data_source_variants(it: DataSource) { match it { DataSource::Snapshot { .. } | DataSource::Clone { .. } => {} _ => {} } }
    fn data_source_traits(it: DataSource) -> impl Clone + Debug + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    fn error_new(kind: ErrorKind, message: impl Display) -> Error { Error::new(kind, message) }
    fn error_invalid(message: impl Display) -> Error { Error::invalid(message) }
    fn error_retry(message: impl Display) -> Error { Error::retry(message) }
    fn error_wait(message: impl Display) -> Error { Error::wait(message) }
    fn error_reschedule(message: impl Display) -> Error { Error::reschedule(message) }
    fn error_unknown(message: impl Display) -> Error { Error::unknown(message) }
    fn error_not_mine(message: impl Display) -> Error { Error::not_mine(message) }
    fn error_retry_after(it: Error, delay: Duration) -> Error { Error::retry_after(it, delay) }
    fn error_kind(it: &Error) -> ErrorKind { Error::kind(it) }
    fn error_traits(it: Error) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin { it }
    fn error_traits1<E: Into<Box<dyn std::error::Error + Send + Sync>>>(it: Error) -> impl From<E> { it }

    fn error_kind_variants(it: ErrorKind) { match it { ErrorKind::Invalid | ErrorKind::Retry | ErrorKind::Wait | ErrorKind::Reschedule | ErrorKind::Unknown | ErrorKind::NotMine => {} _ => {} } }
    fn error_kind_traits(it: ErrorKind) -> impl Clone + Copy + Debug + Eq + PartialEq + Send + Sync + Unpin { it }

    fn log_format_variants(it: LogFormat) { match it { LogFormat::Text | LogFormat::Json => {} _ => {} } }
    fn log_format_traits(it: LogFormat) -> impl Clone + Copy + Debug + Eq + PartialEq + Send + Sync + Unpin + clap::ValueEnum { it }

    fn log_options_field_log_level(it: &LogOptions) -> &tracing::Level { &it.log_level }
    fn log_options_field_logging_format(it: &LogOptions) -> &LogFormat { &it.logging_format }
    fn log_options_init(it: &LogOptions) { LogOptions::init(it) }
    fn log_options_traits(it: LogOptions) -> impl Clone + Debug + Send + Sync + Unpin + clap::Args + clap::FromArgMatches { it }

    async fn metrics_server_bind(address: &str, port: u16) -> std::io::Result<MetricsServer> { sendable(MetricsServer::bind(address, port)).await }
    async fn metrics_server_serve(it: MetricsServer, metrics_path: impl Into<String>, registry: Registry, is_ready: impl Fn() -> bool + Send + Sync + 'static) { MetricsServer::serve(it, metrics_path, registry, is_ready).await }
    fn metrics_server_serve_is_send(it: MetricsServer, metrics_path: impl Into<String> + Send, registry: Registry, is_ready: impl Fn() -> bool + Send + Sync + 'static + Send) { drop(sendable(MetricsServer::serve(it, metrics_path, registry, is_ready))) }
    fn metrics_server_traits(it: MetricsServer) -> impl Debug + Send + Sync + Unpin { it }

    fn node_field_name(it: &Node) -> &String { &it.name }
    fn node_field_labels(it: &Node) -> &BTreeMap<String, String> { &it.labels }
    fn node_field_annotations(it: &Node) -> &BTreeMap<String, String> { &it.annotations }
    fn node_traits(it: Node) -> impl Clone + Debug + Default + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    fn options_field_provisioner_name(it: &Options) -> &Option<String> { &it.provisioner_name }
    fn options_field_kubeconfig(it: &Options) -> &Option<PathBuf> { &it.kubeconfig }
    fn options_field_controllers(it: &Options) -> &Vec<Role> { &it.controllers }
    fn options_field_worker_threads(it: &Options) -> &NonZeroUsize { &it.worker_threads }
    fn options_field_retry_interval_start(it: &Options) -> &Duration { &it.retry_interval_start }
    fn options_field_retry_interval_max(it: &Options) -> &Duration { &it.retry_interval_max }
    fn options_field_timeout(it: &Options) -> &Duration { &it.timeout }
    fn options_field_shutdown_timeout(it: &Options) -> &Duration { &it.shutdown_timeout }
    fn options_field_kube_api_timeout(it: &Options) -> &Duration { &it.kube_api_timeout }
    fn options_field_kube_api_concurrency(it: &Options) -> &NonZeroUsize { &it.kube_api_concurrency }
    fn options_field_journal_namespace(it: &Options) -> &Option<String> { &it.journal_namespace }
    fn options_field_journal_scope(it: &Options) -> &Option<String> { &it.journal_scope }
    fn options_field_leader_election(it: &Options) -> &bool { &it.leader_election }
    fn options_field_leader_election_namespace(it: &Options) -> &Option<String> { &it.leader_election_namespace }
    fn options_field_leader_election_lease_name(it: &Options) -> &Option<String> { &it.leader_election_lease_name }
    fn options_field_leader_election_lease_duration(it: &Options) -> &Duration { &it.leader_election_lease_duration }
    fn options_field_leader_election_renew_deadline(it: &Options) -> &Duration { &it.leader_election_renew_deadline }
    fn options_field_leader_election_retry_period(it: &Options) -> &Duration { &it.leader_election_retry_period }
    fn options_field_metrics_port(it: &Options) -> &u16 { &it.metrics_port }
    fn options_field_metrics_address(it: &Options) -> &String { &it.metrics_address }
    fn options_field_metrics_path(it: &Options) -> &String { &it.metrics_path }
    fn options_field_logging(it: &Options) -> &LogOptions { &it.logging }
    fn options_traits(it: Options) -> impl Clone + Debug + Default + Send + Sync + Unpin + clap::Args + clap::FromArgMatches { it }

    const _: usize = ProvisionRequest::CHECKPOINT_LIMIT;
    fn provision_request_offline(class: k8s_openapi::api::storage::v1::StorageClass, claim: &core_v1::PersistentVolumeClaim) -> Result<ProvisionRequest, Error> { ProvisionRequest::offline(class, claim) }
    fn provision_request_volume_name(it: &ProvisionRequest) -> &str { ProvisionRequest::volume_name(it) }
    fn provision_request_generation(it: &ProvisionRequest) -> u32 { ProvisionRequest::generation(it) }
    fn provision_request_created(it: &ProvisionRequest) -> SystemTime { ProvisionRequest::created(it) }
    fn provision_request_is_long_after(it: &ProvisionRequest, storage_created: SystemTime) -> bool { ProvisionRequest::is_long_after(it, storage_created) }
    fn provision_request_is_replay(it: &ProvisionRequest) -> bool { ProvisionRequest::is_replay(it) }
    fn provision_request_claim(it: &ProvisionRequest) -> &Claim { ProvisionRequest::claim(it) }
    fn provision_request_class(it: &ProvisionRequest) -> &Class { ProvisionRequest::class(it) }
    fn provision_request_fs_type(it: &ProvisionRequest) -> Option<&str> { ProvisionRequest::fs_type(it) }
    fn provision_request_node(it: &ProvisionRequest) -> Option<&Node> { ProvisionRequest::node(it) }
    fn provision_request_topologies(it: &ProvisionRequest) -> &[Topology] { ProvisionRequest::topologies(it) }
    fn provision_request_spread(it: &ProvisionRequest, candidates: Vec<Topology>) -> Vec<Topology> { ProvisionRequest::spread(it, candidates) }
    fn provision_request_source(it: &ProvisionRequest) -> Option<&DataSource> { ProvisionRequest::source(it) }
    fn provision_request_attributes_class(it: &ProvisionRequest) -> Option<&AttributesClass> { ProvisionRequest::attributes_class(it) }
    fn provision_request_secret(it: &ProvisionRequest) -> Option<&Secret> { ProvisionRequest::secret(it) }
    fn provision_request_checkpoint(it: &ProvisionRequest) -> Checkpoint { ProvisionRequest::checkpoint(it) }
    async fn provision_request_save_checkpoint(it: &ProvisionRequest, change: impl FnOnce(&mut Checkpoint)) -> Result<(), Error> { ProvisionRequest::save_checkpoint(it, change).await }
    fn provision_request_save_checkpoint_is_send(it: &ProvisionRequest, change: impl FnOnce(&mut Checkpoint) + Send) { drop(sendable(ProvisionRequest::save_checkpoint(it, change))) }
    async fn provision_request_confirm(it: &ProvisionRequest) -> Result<(), Error> { sendable(ProvisionRequest::confirm(it)).await }
    async fn provision_request_withdrawn(it: &ProvisionRequest) { sendable(ProvisionRequest::withdrawn(it)).await }
    async fn provision_request_is_held(it: &ProvisionRequest, storage_id: &str) -> Result<bool, Error> { sendable(ProvisionRequest::is_held(it, storage_id)).await }
    async fn provision_request_leave_unresolved(it: &ProvisionRequest, storage_id: &str, reason: &str) -> Result<(), Error> { sendable(ProvisionRequest::leave_unresolved(it, storage_id, reason)).await }
    fn provision_request_inform(it: &ProvisionRequest, reason: &str, message: &str) { ProvisionRequest::inform(it, reason, message) }
    fn provision_request_warn(it: &ProvisionRequest, reason: &str, message: &str) { ProvisionRequest::warn(it, reason, message) }
    fn provision_request_traits(it: ProvisionRequest) -> impl Debug + Send + Sync + Unpin { it }

    fn provisioned_volume_offline(pv: core_v1::PersistentVolume, class: Option<Class>) -> ProvisionedVolume { ProvisionedVolume::offline(pv, class) }
    fn provisioned_volume_name(it: &ProvisionedVolume) -> &str { ProvisionedVolume::name(it) }
    fn provisioned_volume_pv(it: &ProvisionedVolume) -> &core_v1::PersistentVolume { ProvisionedVolume::pv(it) }
    fn provisioned_volume_storage_id(it: &ProvisionedVolume) -> Option<&str> { ProvisionedVolume::storage_id(it) }
    fn provisioned_volume_class(it: &ProvisionedVolume) -> Option<&Class> { ProvisionedVolume::class(it) }
    fn provisioned_volume_attributes_class(it: &ProvisionedVolume) -> Option<&AttributesClass> { ProvisionedVolume::attributes_class(it) }
    fn provisioned_volume_secret(it: &ProvisionedVolume) -> Option<&Secret> { ProvisionedVolume::secret(it) }
    async fn provisioned_volume_confirm(it: &ProvisionedVolume) -> Result<(), Error> { sendable(ProvisionedVolume::confirm(it)).await }
    fn provisioned_volume_inform(it: &ProvisionedVolume, reason: &str, message: &str) { ProvisionedVolume::inform(it, reason, message) }
    fn provisioned_volume_warn(it: &ProvisionedVolume, reason: &str, message: &str) { ProvisionedVolume::warn(it, reason, message) }
    fn provisioned_volume_traits(it: ProvisionedVolume) -> impl Debug + Send + Sync + Unpin { it }

    struct LeastProvisioner;
    impl Provisioner for LeastProvisioner {
        async fn provision(&self, _: &ProvisionRequest) -> Result<Volume, Error> { unreachable!() }
        async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> { unreachable!() }
        async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> { unreachable!() }
    }
    struct FullProvisioner;
    impl Provisioner for FullProvisioner {
        async fn provision(&self, _: &ProvisionRequest) -> Result<Volume, Error> { unreachable!() }
        async fn delete(&self, _: &ProvisionedVolume) -> Result<(), Error> { unreachable!() }
        async fn abandon(&self, _: &ProvisionRequest) -> Result<Abandoned, Error> { unreachable!() }
        fn capabilities(&self) -> Capabilities { unreachable!() }
        async fn should_provision(&self, _: &ProvisionRequest) -> Result<bool, Error> { unreachable!() }
        async fn should_delete(&self, _: &ProvisionedVolume) -> Result<bool, Error> { unreachable!() }
        async fn attach(&self, _: &ProvisionedVolume, _: &Attachment) -> Result<BTreeMap<String, String>, Error> { unreachable!() }
        async fn detach(&self, _: &ProvisionedVolume, _: &Attachment) -> Result<(), Error> { unreachable!() }
        async fn resize(&self, _: &ProvisionedVolume, _: &Resize) -> Result<Resized, Error> { unreachable!() }
        async fn refresh(&self, _: &ProvisionedVolume) -> Result<BTreeMap<String, String>, Error> { unreachable!() }
        async fn while_leading(&self) { unreachable!() }
    }
    fn provisioner_provision<T: Provisioner>(it: &T, request: &ProvisionRequest) -> impl Future<Output = Result<Volume, Error>> + Send { T::provision(it, request) }
    fn provisioner_delete<T: Provisioner>(it: &T, volume: &ProvisionedVolume) -> impl Future<Output = Result<(), Error>> + Send { T::delete(it, volume) }
    fn provisioner_abandon<T: Provisioner>(it: &T, request: &ProvisionRequest) -> impl Future<Output = Result<Abandoned, Error>> + Send { T::abandon(it, request) }
    fn provisioner_capabilities<T: Provisioner>(it: &T) -> Capabilities { T::capabilities(it) }
    fn provisioner_should_provision<T: Provisioner>(it: &T, request: &ProvisionRequest) -> impl Future<Output = Result<bool, Error>> + Send { T::should_provision(it, request) }
    fn provisioner_should_delete<T: Provisioner>(it: &T, volume: &ProvisionedVolume) -> impl Future<Output = Result<bool, Error>> + Send { T::should_delete(it, volume) }
    fn provisioner_attach<T: Provisioner>(it: &T, volume: &ProvisionedVolume, attachment: &Attachment) -> impl Future<Output = Result<BTreeMap<String, String>, Error>> + Send { T::attach(it, volume, attachment) }
    fn provisioner_detach<T: Provisioner>(it: &T, volume: &ProvisionedVolume, attachment: &Attachment) -> impl Future<Output = Result<(), Error>> + Send { T::detach(it, volume, attachment) }
    fn provisioner_resize<T: Provisioner>(it: &T, volume: &ProvisionedVolume, resize: &Resize) -> impl Future<Output = Result<Resized, Error>> + Send { T::resize(it, volume, resize) }
    fn provisioner_refresh<T: Provisioner>(it: &T, volume: &ProvisionedVolume) -> impl Future<Output = Result<BTreeMap<String, String>, Error>> + Send { T::refresh(it, volume) }
    fn provisioner_while_leading<T: Provisioner>(it: &T) -> impl Future<Output = ()> + Send { T::while_leading(it) }

    fn reclaim_policy_variants(it: ReclaimPolicy) { match it { ReclaimPolicy::Delete | ReclaimPolicy::Retain => {} _ => {} } }
    fn reclaim_policy_traits(it: ReclaimPolicy) -> impl Clone + Copy + Debug + Default + Eq + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }

    fn resize_field_bytes(it: &Resize) -> &Option<u64> { &it.bytes }
    fn resize_field_attributes_class(it: &Resize) -> &Option<AttributesClass> { &it.attributes_class }
    fn resize_traits(it: Resize) -> impl Clone + Debug + Default + PartialEq + Send + Sync + Unpin { it }

    fn resized_new(bytes: u64) -> Resized { Resized::new(bytes) }
    fn resized_needs_node(it: Resized, needs_node: bool) -> Resized { Resized::needs_node(it, needs_node) }
    fn resized_traits(it: Resized) -> impl Clone + Debug + Eq + PartialEq + Send + Sync + Unpin { it }

    fn role_variants(it: Role) { match it { Role::Provision | Role::Attach | Role::Resize => {} _ => {} } }
    fn role_traits(it: Role) -> impl Clone + Copy + Debug + Display + Eq + Hash + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + clap::ValueEnum { it }

    fn run_error_variant_options(a0: String) -> RunError { RunError::Options(a0) }
    fn run_error_variant_metrics(a0: String) -> RunError { RunError::Metrics(a0) }
    fn run_error_variant_cluster(a0: String) -> RunError { RunError::Cluster(a0) }
    fn run_error_variant_permissions(a0: Vec<String>) -> RunError { RunError::Permissions(a0) }
    fn run_error_variant_journal_mismatch(a0: String) -> RunError { RunError::JournalMismatch(a0) }
    fn run_error_variants(it: RunError) { match it { RunError::Options(..) | RunError::Metrics(..) | RunError::Cluster(..) | RunError::Permissions(..) | RunError::JournalMismatch(..) => {} _ => {} } }
    fn run_error_traits(it: RunError) -> impl Debug + Display + Send + Sync + Unpin + std::error::Error { it }

    fn secret_expose(it: &Secret) -> &BTreeMap<String, String> { Secret::expose(it) }
    fn secret_traits(it: Secret) -> impl Clone + Debug + Default + Eq + From<BTreeMap<String, String>> + PartialEq + Send + Sync + Unpin { it }
    fn topology_is(it: Topology) -> BTreeMap<String, String> { it }

    fn volume_new(source: impl Into<VolumeSource>) -> Volume { Volume::new(source) }
    fn volume_bytes(it: Volume, bytes: u64) -> Volume { Volume::bytes(it, bytes) }
    fn volume_reachable_from(it: Volume, topology: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Volume { Volume::reachable_from(it, topology) }
    fn volume_label(it: Volume, key: impl Into<String>, value: impl Into<String>) -> Volume { Volume::label(it, key, value) }
    fn volume_annotation(it: Volume, key: impl Into<String>, value: impl Into<String>) -> Volume { Volume::annotation(it, key, value) }
    fn volume_traits(it: Volume) -> impl Clone + Debug + Send + Sync + Unpin { it }

    fn volume_mode_variants(it: VolumeMode) { match it { VolumeMode::Filesystem | VolumeMode::Block => {} _ => {} } }
    fn volume_mode_traits(it: VolumeMode) -> impl Clone + Copy + Debug + Default + Eq + PartialEq + Send + Serialize + Sync + Unpin + serde::de::DeserializeOwned { it }
    fn volume_source_traits(it: VolumeSource) -> impl Clone + Debug + From<core_v1::AWSElasticBlockStoreVolumeSource> + From<core_v1::AzureDiskVolumeSource> + From<core_v1::AzureFilePersistentVolumeSource> + From<core_v1::CSIPersistentVolumeSource> + From<core_v1::CephFSPersistentVolumeSource> + From<core_v1::CinderPersistentVolumeSource> + From<core_v1::FCVolumeSource> + From<core_v1::FlexPersistentVolumeSource> + From<core_v1::FlockerVolumeSource> + From<core_v1::GCEPersistentDiskVolumeSource> + From<core_v1::GlusterfsPersistentVolumeSource> + From<core_v1::HostPathVolumeSource> + From<core_v1::ISCSIPersistentVolumeSource> + From<core_v1::LocalVolumeSource> + From<core_v1::NFSVolumeSource> + From<core_v1::PhotonPersistentDiskVolumeSource> + From<core_v1::PortworxVolumeSource> + From<core_v1::QuobyteVolumeSource> + From<core_v1::RBDPersistentVolumeSource> + From<core_v1::ScaleIOPersistentVolumeSource> + From<core_v1::StorageOSPersistentVolumeSource> + From<core_v1::VsphereVirtualDiskVolumeSource> + Send + Sync + Unpin { it }
    fn call_parse_duration(text: &str) -> Result<Duration, String> { parse_duration(text) }
    fn call_parse_interval(text: &str) -> Result<Duration, String> { parse_interval(text) }
    fn call_shutdown_signal() -> impl Future<Output = ()> + Send { shutdown_signal() }
}

#[rustfmt::skip]
#[cfg(feature = "aws")]
mod aws_api {
    use provisioner_lib::aws::*;
    use super::*;

    fn account_config(it: &Account) -> &aws_config::SdkConfig { Account::config(it) }
    async fn account_call<T, E, F>(it: &Account, action: Action, send: impl FnMut() -> F) -> Result<T, Error> where F: Future<Output = Result<T, aws_smithy_runtime_api::client::result::SdkError<E, aws_smithy_runtime_api::client::orchestrator::HttpResponse>>>, E: aws_smithy_types::error::metadata::ProvideErrorMetadata + std::error::Error + 'static { Account::call(it, action, send).await }
    fn account_call_is_send<T, E, F>(it: &Account, action: Action, send: impl FnMut() -> F + Send) where F: Future<Output = Result<T, aws_smithy_runtime_api::client::result::SdkError<E, aws_smithy_runtime_api::client::orchestrator::HttpResponse>>>, E: aws_smithy_types::error::metadata::ProvideErrorMetadata + std::error::Error + 'static, T: Send + Sync, E: Send + Sync, F: Send + Sync { drop(sendable(Account::call(it, action, send))) }
    async fn account_call_checked<T, E, F, R, C>(it: &Account, action: Action, check: impl FnMut() -> C, send: impl FnMut() -> F) -> Result<Result<T, Error>, R> where C: Future<Output = Result<(), R>>, F: Future<Output = Result<T, aws_smithy_runtime_api::client::result::SdkError<E, aws_smithy_runtime_api::client::orchestrator::HttpResponse>>>, E: aws_smithy_types::error::metadata::ProvideErrorMetadata + std::error::Error + 'static { Account::call_checked(it, action, check, send).await }
    fn account_call_checked_is_send<T, E, F, R, C>(it: &Account, action: Action, check: impl FnMut() -> C + Send, send: impl FnMut() -> F + Send) where C: Future<Output = Result<(), R>>, F: Future<Output = Result<T, aws_smithy_runtime_api::client::result::SdkError<E, aws_smithy_runtime_api::client::orchestrator::HttpResponse>>>, E: aws_smithy_types::error::metadata::ProvideErrorMetadata + std::error::Error + 'static, T: Send + Sync, E: Send + Sync, F: Send + Sync, R: Send + Sync, C: Send + Sync { drop(sendable(Account::call_checked(it, action, check, send))) }
    fn account_traits(it: Account) -> impl Clone + Debug + Send + Sync + Unpin { it }

    async fn accounts_load<T>(args: &Args, actions: &[Action], metrics: &Metrics, connect: impl Fn(Account) -> T + Send + Sync + 'static) -> Result<Accounts<T>, ConfigError> { sendable(<Accounts<T>>::load(args, actions, metrics, connect)).await }
    fn accounts_with_config<T>(config: &aws_config::SdkConfig, args: &Args, actions: &[Action], metrics: &Metrics, connect: impl Fn(Account) -> T + Send + Sync + 'static) -> Result<Accounts<T>, ConfigError> { <Accounts<T>>::with_config(config, args, actions, metrics, connect) }
    fn accounts_default_account<T>(it: &Accounts<T>) -> Arc<T> { <Accounts<T>>::default_account(it) }
    async fn accounts_for_secret<T>(it: &Accounts<T>, secret: &BTreeMap<String, String>) -> Result<Arc<T>, SecretError> { <Accounts<T>>::for_secret(it, secret).await }
    fn accounts_for_secret_is_send<T>(it: &Accounts<T>, secret: &BTreeMap<String, String>) where T: Send + Sync { drop(sendable(<Accounts<T>>::for_secret(it, secret))) }
    async fn accounts_run_each<T, F: Future>(it: &Accounts<T>, task: impl FnMut(&T) -> F) -> std::convert::Infallible { <Accounts<T>>::run_each(it, task).await }
    fn accounts_run_each_is_send<T, F: Future>(it: &Accounts<T>, task: impl FnMut(&T) -> F + Send) where T: Send + Sync, F: Send + Sync { drop(sendable(<Accounts<T>>::run_each(it, task))) }
    fn accounts_traits<T>(it: Accounts<T>) -> impl Send + Sync where T: Sync + Send { it }
    fn accounts_traits1<T>(it: Accounts<T>) -> impl Debug + Unpin { it }

    const fn action_new(name: &'static str, quota: lib::cloud::Quota) -> Action { Action::new(name, quota) }
    const fn action_name(it: Action) -> &'static str { Action::name(it) }
    fn action_traits(it: Action) -> impl Clone + Copy + Debug + PartialEq + Send + Sync + Unpin { it }
    fn args_traits(it: Args) -> impl Clone + Debug + Send + Sync + Unpin + clap::Args + clap::FromArgMatches { it }

    fn class_variants(it: Class) { match it { Class::Transient | Class::Busy | Class::Quota | Class::Capacity | Class::NotFound | Class::TokenMismatch | Class::Denied | Class::Invalid => {} _ => {} } }
    fn class_traits(it: Class) -> impl Clone + Copy + Debug + Eq + Hash + PartialEq + Send + Sync + Unpin { it }

    fn config_error_variant_invalid_region(a0: String) -> ConfigError { ConfigError::InvalidRegion(a0) }
    fn config_error_variant_unknown_action(it: ConfigError) -> Option<(String, String,)> { if let ConfigError::UnknownAction { name, hint, .. } = it { Some((name, hint,)) } else { None } }
    fn config_error_variants(it: ConfigError) { match it { ConfigError::NoRegion | ConfigError::InvalidRegion(..) | ConfigError::UnknownAction { .. } => {} _ => {} } }
    fn config_error_traits(it: ConfigError) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin + std::error::Error { it }

    fn error_action(it: &Error) -> &'static str { Error::action(it) }
    fn error_code(it: &Error) -> Option<&str> { Error::code(it) }
    fn error_message(it: &Error) -> &str { Error::message(it) }
    fn error_class(it: &Error) -> Class { Error::class(it) }
    fn error_may_have_taken_effect(it: &Error) -> bool { Error::may_have_taken_effect(it) }
    fn error_into_backend_error(it: Error) -> lib::Error { Error::into_backend_error(it) }
    fn error_blame<K: AsRef<str> + Clone>(it: Error, ids: &[K]) -> lib::cloud::BatchError<K, Error> { Error::blame(it, ids) }
    fn error_traits(it: Error) -> impl Clone + Debug + Display + Send + Sync + Unpin + std::error::Error { it }

    fn metrics_register(registry: &Registry) -> prometheus::Result<Metrics> { Metrics::register(registry) }
    fn metrics_cloud(it: &Metrics) -> &lib::cloud::Metrics { Metrics::cloud(it) }
    fn metrics_traits(it: Metrics) -> impl Clone + Debug + Send + Sync + Unpin { it }
    fn secret_error_traits(it: SecretError) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin + std::error::Error { it }
    fn tag_error_traits(it: TagError) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin + std::error::Error { it }

    fn tags_new() -> Tags { Tags::new() }
    fn tags_parse_pair(text: &str) -> Result<(&str, &str), TagError> { Tags::parse_pair(text) }
    fn tags_check_pair(key: &str, value: &str) -> Result<(), TagError> { Tags::check_pair(key, value) }
    fn tags_check(it: &Tags) -> Result<(), TagError> { Tags::check(it) }
    fn tags_insert(it: &mut Tags, key: impl Into<String>, value: impl Into<String>) -> Option<String> { Tags::insert(it, key, value) }
    fn tags_remove(it: &mut Tags, key: &str) -> Option<String> { Tags::remove(it, key) }
    fn tags_get<'s>(it: &'s Tags, key: &str) -> Option<&'s str> { Tags::get(it, key) }
    fn tags_iter(it: &Tags) -> impl Iterator<Item = (&str, &str)> { Tags::iter(it) }
    fn tags_len(it: &Tags) -> usize { Tags::len(it) }
    fn tags_is_empty(it: &Tags) -> bool { Tags::is_empty(it) }
    fn tags_traits(it: Tags) -> impl Clone + Debug + Default + Eq + FromStr<Err = TagError> + Hash + IntoIterator<Item = (String, String), IntoIter = std::collections::btree_map::IntoIter<String, String>> + Ord + PartialEq + PartialOrd + Send + Sync + Unpin { it }
    fn tags_traits1<K: Into<String>, V: Into<String>>(it: Tags) -> impl Extend<(K, V)> + FromIterator<(K, V)> { it }
    fn call_refresh_on_expiry<E>() -> impl aws_smithy_runtime_api::client::interceptors::Intercept + 'static where E: aws_smithy_types::error::metadata::ProvideErrorMetadata + std::error::Error + Send + Sync + 'static { refresh_on_expiry::<E>() }
}

#[rustfmt::skip]
#[cfg(feature = "aws")]
mod aws_ec2_api {
    use provisioner_lib::aws::ec2::*;
    use super::*;

    const _: &[lib::aws::Action] = ACTIONS;
    const _: lib::aws::Action = ATTACH_VOLUME;
    const _: lib::aws::Action = COPY_VOLUMES;
    const _: lib::aws::Action = CREATE_TAGS;
    const _: lib::aws::Action = CREATE_VOLUME;
    const _: lib::aws::Action = DELETE_TAGS;
    const _: lib::aws::Action = DELETE_VOLUME;
    const _: lib::aws::Action = DESCRIBE_AVAILABILITY_ZONES;
    const _: lib::aws::Action = DESCRIBE_INSTANCES;
    const _: lib::aws::Action = DESCRIBE_INSTANCE_TYPES;
    const _: lib::aws::Action = DESCRIBE_SNAPSHOTS;
    const _: lib::aws::Action = DESCRIBE_VOLUMES;
    const _: lib::aws::Action = DESCRIBE_VOLUMES_MODIFICATIONS;
    const _: lib::aws::Action = DESCRIBE_VOLUME_STATUS;
    const _: lib::aws::Action = DETACH_VOLUME;
    const _: lib::aws::Action = MODIFY_VOLUME;
}

#[rustfmt::skip]
#[cfg(feature = "aws")]
mod aws_fsx_api {
    use provisioner_lib::aws::fsx::*;
    use super::*;

    const _: &[lib::aws::Action] = ACTIONS;
    const _: lib::aws::Action = CREATE_FILE_SYSTEM;
    const _: lib::aws::Action = DELETE_FILE_SYSTEM;
    const _: lib::aws::Action = DESCRIBE_FILE_SYSTEMS;
    const _: lib::aws::Action = UPDATE_FILE_SYSTEM;
}

#[rustfmt::skip]
mod cloud_api {
    use provisioner_lib::cloud::*;
    use super::*;

    fn batch_error_bad_items<K, E>(suspects: impl IntoIterator<Item = K>, error: E) -> BatchError<K, E> { <BatchError<K, E>>::bad_items(suspects, error) }
    fn batch_error_throttled<K, E>() -> BatchError<K, E> { <BatchError<K, E>>::throttled() }
    fn batch_error_traits<K, E>(it: BatchError<K, E>) -> impl Send where E: Send, K: Send { it }
    fn batch_error_traits1<K, E>(it: BatchError<K, E>) -> impl Sync where E: Sync, K: Sync { it }
    fn batch_error_traits2<K, E>(it: BatchError<K, E>) -> impl Unpin where E: Unpin, K: Unpin { it }
    fn batch_error_traits3<K: Debug, E: Debug>(it: BatchError<K, E>) -> impl Debug { it }
    fn batch_error_traits4<K, E>(it: BatchError<K, E>) -> impl From<E> { it }

    fn batcher_new<G, I, T, E, F>(options: BatcherOptions, call: impl Fn(G, Vec<I>) -> F + Send + Sync + 'static) -> Batcher<G, I, T, E> where G: Clone + Eq + Hash + Send + Sync + 'static, I: Clone + Eq + Hash + Send + Sync + 'static, T: Clone + Send + 'static, E: Send + Sync + 'static, F: Future<Output = Result<T, BatchError<I, E>>> + Send + 'static { <Batcher<G, I, T, E>>::new(options, call) }
    async fn batcher_submit<G, I, T, E>(it: &Batcher<G, I, T, E>, key: G, item: I) -> Result<T, CallError<E>> where G: Clone + Eq + Hash + Send + Sync + 'static, I: Clone + Eq + Hash + Send + Sync + 'static, T: Clone + Send + 'static, E: Send + Sync + 'static { sendable(<Batcher<G, I, T, E>>::submit(it, key, item)).await }
    fn batcher_traits<G, I, T, E>(it: Batcher<G, I, T, E>) -> impl Send + Sync where G: Send, I: Send, T: Send, E: Sync + Send { it }
    fn batcher_traits1<G, I, T, E>(it: Batcher<G, I, T, E>) -> impl Clone + Debug + Unpin { it }

    fn batcher_options_new(batch_size: usize) -> BatcherOptions { BatcherOptions::new(batch_size) }
    fn batcher_options_idle(it: BatcherOptions, idle: Duration) -> BatcherOptions { BatcherOptions::idle(it, idle) }
    fn batcher_options_max_wait(it: BatcherOptions, max_wait: Duration) -> BatcherOptions { BatcherOptions::max_wait(it, max_wait) }
    fn batcher_options_workers(it: BatcherOptions, workers: usize) -> BatcherOptions { BatcherOptions::workers(it, workers) }
    fn batcher_options_metrics(it: BatcherOptions, metrics: &Metrics, name: &str) -> BatcherOptions { BatcherOptions::metrics(it, metrics, name) }
    fn batcher_options_traits(it: BatcherOptions) -> impl Clone + Debug + Send + Sync + Unpin { it }

    fn call_error_variant_failed<E>(a0: Arc<E>) -> CallError<E> { CallError::Failed(a0) }
    fn call_error_variant_rejected<E>(a0: Arc<E>) -> CallError<E> { CallError::Rejected(a0) }
    fn call_error_variant_aborted<E>(a0: String) -> CallError<E> { CallError::Aborted(a0) }
    fn call_error_variants<E>(it: CallError<E>) { match it { CallError::Failed(..) | CallError::Rejected(..) | CallError::Aborted(..) => {} _ => {} } }
    fn call_error_cause<E>(it: &CallError<E>) -> Option<&E> { <CallError<E>>::cause(it) }
    fn call_error_traits<E>(it: CallError<E>) -> impl Send + Sync where E: Sync + Send { it }
    fn call_error_traits1<E>(it: CallError<E>) -> impl Clone + Unpin { it }
    fn call_error_traits2<E: Debug>(it: CallError<E>) -> impl Debug { it }
    fn call_error_traits3<E: Display>(it: CallError<E>) -> impl Display { it }
    fn call_error_traits4<E: std::error::Error>(it: CallError<E>) -> impl std::error::Error { it }

    fn creation_created<V: Named, E>(it: Creation<V, E>, resource: V) { <Creation<V, E>>::created(it, resource) }
    fn creation_refused<V: Named, E>(it: Creation<V, E>) { <Creation<V, E>>::refused(it) }
    fn creation_traits<V, E>(it: Creation<V, E>) -> impl Send + Sync where E: Sync + Send, V: Send + Sync, V: Named { it }
    fn creation_traits1<V, E>(it: Creation<V, E>) -> impl Unpin where V: Named { it }
    fn creation_traits2<V: Named, E>(it: Creation<V, E>) -> impl Debug { it }
    fn invalid_quota_traits(it: InvalidQuota) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin + std::error::Error { it }

    fn inventory_new<V: Named, E>(options: InventoryOptions) -> Inventory<V, E> { <Inventory<V, E>>::new(options) }
    fn inventory_run<V: Named, E, L, F>(it: &Inventory<V, E>, list: L) -> impl Future<Output = std::convert::Infallible> + use<V, E, L, F> where L: FnMut() -> F, F: Future<Output = Result<Vec<V>, E>> { <Inventory<V, E>>::run(it, list) }
    async fn inventory_lookup<V: Named, E>(it: &Inventory<V, E>, name: &str) -> Result<Vec<V>, CallError<E>> { <Inventory<V, E>>::lookup(it, name).await }
    fn inventory_lookup_is_send<V: Named, E>(it: &Inventory<V, E>, name: &str) where V: Send + Sync, E: Send + Sync { drop(sendable(<Inventory<V, E>>::lookup(it, name))) }
    async fn inventory_refresh<V: Named, E>(it: &Inventory<V, E>) -> Result<(), CallError<E>> { <Inventory<V, E>>::refresh(it).await }
    fn inventory_refresh_is_send<V: Named, E>(it: &Inventory<V, E>) where V: Send + Sync, E: Send + Sync { drop(sendable(<Inventory<V, E>>::refresh(it))) }
    fn inventory_creating<V: Named, E>(it: &Inventory<V, E>, name: &str) -> Creation<V, E> { <Inventory<V, E>>::creating(it, name) }
    fn inventory_insert<V: Named, E>(it: &Inventory<V, E>, resource: V) { <Inventory<V, E>>::insert(it, resource) }
    fn inventory_remove<V: Named, E>(it: &Inventory<V, E>, id: &str) { <Inventory<V, E>>::remove(it, id) }
    fn inventory_traits<V, E>(it: Inventory<V, E>) -> impl Send + Sync where E: Sync + Send, V: Send + Sync { it }
    fn inventory_traits1<V, E>(it: Inventory<V, E>) -> impl Clone + Debug + Unpin { it }

    fn inventory_options_new(interval: Duration) -> InventoryOptions { InventoryOptions::new(interval) }
    fn inventory_options_lag(it: InventoryOptions, lag: Duration) -> InventoryOptions { InventoryOptions::lag(it, lag) }
    fn inventory_options_patience(it: InventoryOptions, failures: u32) -> InventoryOptions { InventoryOptions::patience(it, failures) }
    fn inventory_options_metrics(it: InventoryOptions, metrics: &Metrics, name: &str) -> InventoryOptions { InventoryOptions::metrics(it, metrics, name) }
    fn inventory_options_traits(it: InventoryOptions) -> impl Clone + Debug + Send + Sync + Unpin { it }

    fn limiter_new(quota: Quota) -> Limiter { Limiter::new(quota) }
    fn limiter_with_metrics(quota: Quota, metrics: &Metrics, name: &str) -> Limiter { Limiter::with_metrics(quota, metrics, name) }
    async fn limiter_acquire(it: &Limiter) -> Permit { sendable(Limiter::acquire(it)).await }
    fn limiter_rate(it: &Limiter) -> f64 { Limiter::rate(it) }
    fn limiter_traits(it: Limiter) -> impl Clone + Debug + Send + Sync + Unpin { it }

    fn metrics_register(registry: &Registry) -> prometheus::Result<Metrics> { Metrics::register(registry) }
    fn metrics_traits(it: Metrics) -> impl Clone + Debug + Send + Sync + Unpin { it }

    #[derive(Clone)] struct LeastNamed;
    impl Named for LeastNamed {
        fn id(&self) -> &str { unreachable!() }
        fn name(&self) -> &str { unreachable!() }
    }
    fn named_id<T: Named>(it: &T) -> &str { T::id(it) }
    fn named_name<T: Named>(it: &T) -> &str { T::name(it) }

    fn permit_accepted(it: Permit) { Permit::accepted(it) }
    fn permit_throttled(it: Permit) { Permit::throttled(it) }
    async fn permit_retry(it: Permit) -> Permit { sendable(Permit::retry(it)).await }
    fn permit_unsent(it: Permit) { Permit::unsent(it) }
    fn permit_traits(it: Permit) -> impl Debug + Send + Sync + Unpin { it }

    fn quota_new(rate: f64, burst: u32) -> Result<Quota, InvalidQuota> { Quota::new(rate, burst) }
    const fn quota_per_second(rate: u16, burst: u16) -> Quota { Quota::per_second(rate, burst) }
    fn quota_with_ceiling(it: Quota, ceiling: f64) -> Result<Quota, InvalidQuota> { Quota::with_ceiling(it, ceiling) }
    fn quota_traits(it: Quota) -> impl Clone + Copy + Debug + Display + FromStr<Err = InvalidQuota> + PartialEq + Send + Sync + Unpin { it }
    fn timed_out_traits(it: TimedOut) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin + std::error::Error { it }

    fn waiter_batched<K, V, E, F>(options: WaiterOptions, describe: impl Fn(Vec<K>) -> F + Send + Sync + 'static) -> Waiter<K, V, E> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static, F: Future<Output = Result<HashMap<K, V>, BatchError<K, E>>> + Send + 'static { <Waiter<K, V, E>>::batched(options, describe) }
    fn waiter_unbatched<K, V, E, F>(options: WaiterOptions, describe: impl Fn(K) -> F + Send + Sync + 'static) -> Waiter<K, V, E> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static, F: Future<Output = Result<Option<V>, E>> + Send + 'static { <Waiter<K, V, E>>::unbatched(options, describe) }
    fn waiter_watch<K, V, E>(it: &Waiter<K, V, E>, id: K) -> Watch<K, V, E> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static { <Waiter<K, V, E>>::watch(it, id) }
    async fn waiter_get<K, V, E>(it: &Waiter<K, V, E>, id: K) -> Result<Option<Arc<V>>, CallError<E>> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static { sendable(<Waiter<K, V, E>>::get(it, id)).await }
    fn waiter_traits<K, V, E>(it: Waiter<K, V, E>) -> impl Send + Sync where K: Send, V: Sync + Send, E: Sync + Send { it }
    fn waiter_traits1<K, V, E>(it: Waiter<K, V, E>) -> impl Clone + Debug + Unpin { it }

    fn waiter_options_new(interval: Duration) -> WaiterOptions { WaiterOptions::new(interval) }
    fn waiter_options_batch_size(it: WaiterOptions, ids: usize) -> WaiterOptions { WaiterOptions::batch_size(it, ids) }
    fn waiter_options_patience(it: WaiterOptions, failures: u32) -> WaiterOptions { WaiterOptions::patience(it, failures) }
    fn waiter_options_metrics(it: WaiterOptions, metrics: &Metrics, name: &str) -> WaiterOptions { WaiterOptions::metrics(it, metrics, name) }
    fn waiter_options_traits(it: WaiterOptions) -> impl Clone + Debug + Send + Sync + Unpin { it }

    fn watch_after<K, V, E>(it: Watch<K, V, E>, delay: Duration) -> Watch<K, V, E> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static { <Watch<K, V, E>>::after(it, delay) }
    async fn watch_until<K, V, E, T>(it: Watch<K, V, E>, condition: impl FnMut(Option<&V>) -> Option<T>) -> Result<T, CallError<E>> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static { <Watch<K, V, E>>::until(it, condition).await }
    fn watch_until_is_send<K, V, E, T>(it: Watch<K, V, E>, condition: impl FnMut(Option<&V>) -> Option<T> + Send) where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static, K: Send + Sync, V: Send + Sync, E: Send + Sync, T: Send + Sync { drop(sendable(<Watch<K, V, E>>::until(it, condition))) }
    async fn watch_next<K, V, E>(it: &mut Watch<K, V, E>) -> Result<Option<Arc<V>>, CallError<E>> where K: Clone + Eq + Hash + Send + Sync + 'static, V: Send + Sync + 'static, E: Send + Sync + 'static { sendable(<Watch<K, V, E>>::next(it)).await }
    fn watch_traits<K, V, E>(it: Watch<K, V, E>) -> impl Send where K: Send, V: Sync + Send, E: Sync + Send, K: Eq + Hash { it }
    fn watch_traits1<K, V, E>(it: Watch<K, V, E>) -> impl Sync where K: Sync + Send, V: Sync + Send, E: Sync + Send, K: Eq + Hash { it }
    fn watch_traits2<K, V, E>(it: Watch<K, V, E>) -> impl Unpin where K: Unpin, K: Eq + Hash { it }
    fn watch_traits3<K: Eq + Hash, V, E>(it: Watch<K, V, E>) -> impl Debug { it }
    async fn call_timeout<F: Future>(limit: Duration, future: F) -> Result<F::Output, TimedOut> { timeout(limit, future).await }
    fn call_timeout_is_send<F: Future>(limit: Duration, future: F) where F: Send + Sync { drop(sendable(timeout(limit, future))) }
}

#[rustfmt::skip]
mod commands_api {
    use provisioner_lib::commands::*;
    use super::*;

    fn check_traits(it: Check) -> impl Clone + Debug + Send + Sync + Unpin + clap::Args + clap::FromArgMatches { it }

    fn command_variant_check(a0: Check) -> Command { Command::Check(a0) }
    fn command_variant_orphans(a0: Orphans) -> Command { Command::Orphans(a0) }
    fn command_variants(it: Command) { match it { Command::Check(..) | Command::Orphans(..) => {} _ => {} } }
    async fn command_run(it: &Command, options: &lib::Options, inspector: &impl Inspector) -> ExitCode { Command::run(it, options, inspector).await }
    fn command_traits(it: Command) -> impl Clone + Debug + Send + Sync + Unpin + clap::FromArgMatches + clap::Subcommand { it }

    struct LeastInspector;
    impl Inspector for LeastInspector {
        fn default_name(&self) -> &str { unreachable!() }
        fn preview(&self, _: &lib::ProvisionRequest) -> Result<Vec<String>, lib::Error> { unreachable!() }
        async fn list(&self) -> Result<Listing, lib::Error> { unreachable!() }
    }
    struct FullInspector;
    impl Inspector for FullInspector {
        fn default_name(&self) -> &str { unreachable!() }
        fn additional_names(&self) -> &[&str] { unreachable!() }
        fn preview(&self, _: &lib::ProvisionRequest) -> Result<Vec<String>, lib::Error> { unreachable!() }
        async fn list(&self) -> Result<Listing, lib::Error> { unreachable!() }
    }
    fn inspector_default_name<T: Inspector>(it: &T) -> &str { T::default_name(it) }
    fn inspector_additional_names<T: Inspector>(it: &T) -> &[&str] { T::additional_names(it) }
    fn inspector_preview<T: Inspector>(it: &T, request: &lib::ProvisionRequest) -> Result<Vec<String>, lib::Error> { T::preview(it, request) }
    fn inspector_list<T: Inspector>(it: &T) -> impl Future<Output = Result<Listing, lib::Error>> { T::list(it) }

    fn listing_field_storage(it: &Listing) -> &Vec<Storage> { &it.storage }
    fn listing_field_caveats(it: &Listing) -> &Vec<String> { &it.caveats }
    fn listing_traits(it: Listing) -> impl Clone + Debug + Default + Send + Sync + Unpin { it }
    fn orphans_traits(it: Orphans) -> impl Clone + Debug + Send + Sync + Unpin + clap::Args + clap::FromArgMatches { it }

    fn storage_field_id(it: &Storage) -> &String { &it.id }
    fn storage_field_volume_name(it: &Storage) -> &Option<String> { &it.volume_name }
    fn storage_field_bytes(it: &Storage) -> &Option<u64> { &it.bytes }
    fn storage_field_created(it: &Storage) -> &Option<SystemTime> { &it.created }
    fn storage_field_is_attached(it: &Storage) -> &bool { &it.is_attached }
    fn storage_traits(it: Storage) -> impl Clone + Debug + Default + Send + Sync + Unpin { it }
}

#[rustfmt::skip]
mod quantity_api {
    use provisioner_lib::quantity::*;
    use super::*;

    fn invalid_quantity_traits(it: InvalidQuantity) -> impl Clone + Debug + Display + Eq + PartialEq + Send + Sync + Unpin + std::error::Error { it }
    fn call_from_bytes(bytes: u64) -> k8s_openapi::apimachinery::pkg::api::resource::Quantity { from_bytes(bytes) }
    fn call_to_bytes(quantity: &k8s_openapi::apimachinery::pkg::api::resource::Quantity) -> Result<u64, InvalidQuantity> { to_bytes(quantity) }
}
