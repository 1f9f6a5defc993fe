//! Tags the EC2 instance of every Node, and untags it when the Node goes.

mod fleet;
mod tagger;

use std::{error::Error, path::PathBuf, pin::pin, process::ExitCode, time::Duration};

use clap::{Parser, value_parser};
use futures::StreamExt;
use provisioner_lib::{
    LogOptions, MetricsServer,
    aws::{self, Accounts, Tags, ec2},
    cloud::BatcherOptions,
    k8s_openapi::api::core::v1::Node,
    kube::{
        Api, Client, Config,
        config::{KubeConfigOptions, Kubeconfig},
        runtime::{WatchStreamExt, watcher},
    },
    parse_duration,
    prometheus::Registry,
    shutdown_signal,
};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use crate::{fleet::Fleet, tagger::Tagger};

/// How long calls under way get at shutdown: the next run will not know of a Node that has gone.
const GRACE: Duration = Duration::from_secs(5);

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Tags the EC2 instance of every Node, and untags it when the Node goes.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// The tags
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = parse_tags)]
    tags: Tags,
    /// Most instances in one call; 1 turns batching off
    #[arg(long, value_name = "N", default_value = "500", value_parser = value_parser!(u16).range(1..=1000))]
    tag_batch_size: u16,
    /// Most calls in flight
    #[arg(long, value_name = "N", default_value = "4", value_parser = value_parser!(u16).range(1..))]
    tag_workers: u16,
    /// Until its Node is this old, an instance that EC2 does not know is tried again
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    visibility_lag: Duration,
    /// Label selector for the Nodes; by default all
    #[arg(long, value_name = "SELECTOR")]
    node_selector: Option<String>,
    /// Kubeconfig to use; otherwise those in KUBECONFIG, or else the pod's service account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Port for /metrics, /healthz and /readyz; 0 opens no socket
    #[arg(long, value_name = "PORT", default_value = "0")]
    metrics_port: u16,
    /// Address that the metrics server listens on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0")]
    metrics_address: String,
    #[command(flatten)]
    aws: aws::Args,
    #[command(flatten)]
    logging: LogOptions,
}

fn parse_tags(list: &str) -> Result<Tags> {
    let tags: Tags = list.parse()?;
    tags.check()?;
    // DeleteTags with no tag removes all that an instance has.
    if tags.is_empty() { Err("give at least one tag".into()) } else { Ok(tags) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    flags.logging.init();
    if let Err(error) = run(flags).await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(flags: Flags) -> Result<()> {
    let mut shutdown = pin!(shutdown_signal());
    let registry = Registry::new();
    let metrics = aws::Metrics::register(&registry)?;
    let (listed, is_listed) = watch::channel(false);
    if flags.metrics_port != 0 {
        let (address, port) = (&flags.metrics_address, flags.metrics_port);
        let server = MetricsServer::bind(address, port).await.map_err(|error| {
            format!("cannot listen on --metrics-address {address} --metrics-port {port}: {error}")
        })?;
        tokio::spawn(server.serve("/metrics", registry, move || *is_listed.borrow()));
    }

    let nodes = Api::<Node>::all(connect(flags.kubeconfig).await?);
    let batches = BatcherOptions::new(flags.tag_batch_size.into())
        .workers(flags.tag_workers.into())
        .metrics(metrics.cloud(), "tags");
    let actions = [ec2::CREATE_TAGS, ec2::DELETE_TAGS];
    let account = Accounts::load(&flags.aws, &actions, &metrics, |it| it).await?.default_account();
    let tagger = Tagger::new(account, flags.tags, batches, flags.visibility_lag);

    let selection = watcher::Config { label_selector: flags.node_selector, ..Default::default() };
    let mut events = pin!(watcher(nodes, selection).default_backoff());
    let mut fleet = Fleet::default();
    let mut jobs = JoinSet::new();
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Ok(event) => {
                    if matches!(event, watcher::Event::InitDone) {
                        listed.send_replace(true);
                    }
                    fleet.observe(event);
                }
                Err(error) => tracing::warn!(%error, "cannot watch Nodes"),
            },
            Some(job) = jobs.join_next() => fleet.finish(job?),
            () = &mut shutdown => break,
        }
        for job in fleet.due() {
            jobs.spawn(tagger.clone().run(job));
        }
    }
    let drain = async {
        while let Some(Ok(outcome)) = jobs.join_next().await {
            fleet.finish(outcome);
            // Retries would only use up the grace.
            for job in fleet.due().filter(|job| job.failures == 0) {
                jobs.spawn(tagger.clone().run(job));
            }
        }
    };
    if timeout(GRACE, drain).await.is_err() {
        tracing::warn!(instances = jobs.len(), "stopping with work unfinished");
    }
    Ok(())
}

async fn connect(path: Option<PathBuf>) -> Result<Client> {
    let load = async {
        let file = match path {
            Some(path) => Some(Kubeconfig::read_from(path)?),
            None => Kubeconfig::from_env()?,
        };
        let config = match file {
            Some(file) => {
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
            }
            None => Config::incluster()?,
        };
        Result::Ok(Client::try_from(config)?)
    };
    load.await.map_err(|error| {
        // After its first line a YAML error quotes the file, tokens included.
        let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
        format!("no cluster from --kubeconfig, KUBECONFIG or the pod: {cause}").into()
    })
}
