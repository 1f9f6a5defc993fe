//! The flags that every provisioner shares.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Arg, ArgAction, Args, FromArgMatches, builder::BoolishValueParser};

use crate::{Role, flag_clashes::give_way, logging::LogOptions, text};

/// Go's limit, which also keeps every deadline within the clock's range.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// Settings for a [`Controller`](crate::Controller): flatten them into your own flags, or start
/// from [`Options::default`] and set fields.
///
/// If a flag of yours has the name of one of these, yours keeps it and ours becomes `--lib-NAME`. But
/// clap panics on two *fields* of one name, so call yours something else, as in
/// `#[arg(long = "timeout")] mount_timeout`. Under a [`Program`](crate::commands::Program) any name will do.
///
/// An argument's id is its field's name, so [`clap::Command::mut_arg`] can change a default. Flags
/// that came after the first release have `lib-` before that, so no new field can clash with yours.
///
/// ```
/// use clap::Parser;
///
/// #[derive(Parser)]
/// struct Flags {
///     #[arg(long)]
///     server: String,
///     #[command(flatten)]
///     controller: provisioner_lib::Options,
/// }
///
/// let flags = Flags::parse_from(["nfs", "--server=filer", "--retry-interval-max=1m30s"]);
/// assert_eq!(flags.controller.retry_interval_max.as_secs(), 90);
/// ```
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None, give_way_to_own_flags())]
#[group(id = "provisioner-lib")]
#[non_exhaustive]
pub struct Options {
    /// Name that StorageClasses give as their provisioner, in place of the program's own
    #[arg(long, value_name = "NAME")]
    pub provisioner_name: Option<String>,

    /// Kubeconfig to use; otherwise those in KUBECONFIG, or else the pod's service account
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Roles to run; by default all that the provisioner has, or only provision under another name than its driver's
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    pub controllers: Vec<Role>,

    /// Most operations of each kind in flight for one StorageClass; each costs a future, not a thread
    #[arg(long, value_name = "N", default_value = "1000", visible_alias = "concurrency")]
    pub worker_threads: NonZeroUsize,

    /// Delay before the first retry; it doubles with each failure
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration)]
    pub retry_interval_start: Duration,

    /// Longest delay between retries
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub retry_interval_max: Duration,

    /// Limit on one backend call, not counting waits in a rate limiter; 0 for none
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = parse_duration)]
    pub timeout: Duration,

    /// How long running operations may take to finish at shutdown
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    pub shutdown_timeout: Duration,

    /// Limit on one Kubernetes API request
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    pub kube_api_timeout: Duration,

    /// How long to wait at start-up for an API server that does not answer
    #[arg(id = "lib-kube_api_startup_wait", long = "kube-api-startup-wait")]
    #[arg(value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    pub kube_api_startup_wait: Duration,

    /// Most Kubernetes API requests in flight for one StorageClass, apart from watches, events, the journal and the Lease
    #[arg(long, value_name = "N", default_value = "32")]
    pub kube_api_concurrency: NonZeroUsize,

    /// Namespace of the journal's ConfigMaps; by default the pod's, else the kubeconfig's
    #[arg(long, value_name = "NAMESPACE")]
    pub journal_namespace: Option<String>,

    /// What sets this journal apart from others in its namespace; by default the provisioner's name
    #[arg(long, value_name = "NAME")]
    pub journal_scope: Option<String>,

    /// Be ready and take a Lease only once the backend's own check has passed, such as a call to AWS
    #[arg(id = "lib-wait_for_backend", long = "wait-for-backend", boolean = true)]
    pub wait_for_backend: bool,

    /// Work only while holding a Lease; without it, this instance must run alone
    #[arg(long, boolean = true)]
    pub leader_election: bool,

    /// Namespace of the Lease; if unset, the pod's, else the kubeconfig's
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,

    /// Name of the Lease for provisioning; by default derived from the provisioner's name
    #[arg(long, value_name = "NAME")]
    pub leader_election_lease_name: Option<String>,

    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    pub leader_election_lease_duration: Duration,

    /// How long a leader that cannot renew the Lease goes on working
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub leader_election_renew_deadline: Duration,

    /// Time between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_duration)]
    pub leader_election_retry_period: Duration,

    /// Port for metrics, /healthz and /readyz; 0 opens no socket
    #[arg(long, value_name = "PORT", default_value = "0")]
    pub metrics_port: u16,

    /// Address that the metrics server listens on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0")]
    pub metrics_address: String,

    /// Path of the metrics page
    #[arg(long, value_name = "PATH", default_value = "/metrics")]
    pub metrics_path: String,

    /// Also serve the series of the CSI sidecars and the stock driver, for dashboards that go by them
    #[arg(id = "lib-stock_metrics", long = "stock-metrics", boolean = false)]
    pub stock_metrics: bool,

    /// Log level and format. They take effect through [`LogOptions::init`].
    #[command(flatten)]
    pub logging: LogOptions,
}

/// A trait, since the derive can only call methods of the command.
trait GiveWay {
    fn give_way_to_own_flags(self) -> Self;
}

impl GiveWay for clap::Command {
    fn give_way_to_own_flags(self) -> Self {
        self.defer(|command| {
            let ours = Options::augment_args(Self::new("library"));
            give_way(command, |id| ours.get_arguments().any(|flag| flag.get_id() == id))
        })
    }
}

impl Default for Options {
    fn default() -> Self {
        let matches =
            Self::augment_args(clap::Command::new("defaults")).try_get_matches_from(["defaults"]);
        matches
            .and_then(|matches| Self::from_arg_matches(&matches))
            .expect("every flag has a valid default")
    }
}

impl Options {
    /// Checks what no single flag's parser can, and what a program may have set by hand.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let ensure = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(rule.to_owned()) };
        ensure(!self.retry_interval_start.is_zero(), "--retry-interval-start must be above 0")?;
        ensure(
            self.retry_interval_start <= self.retry_interval_max,
            "--retry-interval-max must be at least --retry-interval-start",
        )?;
        ensure(
            self.leader_election_lease_duration <= LONGEST,
            "--leader-election-lease-duration is too long",
        )?;
        ensure(self.retry_interval_max <= LONGEST, "--retry-interval-max is too long")?;
        ensure(!self.kube_api_timeout.is_zero(), "--kube-api-timeout must be above 0")?;
        ensure(
            !self.leader_election_retry_period.is_zero(),
            "--leader-election-retry-period must be above 0",
        )?;
        ensure(
            self.leader_election_retry_period < self.leader_election_renew_deadline,
            "--leader-election-renew-deadline must be longer than --leader-election-retry-period",
        )?;
        ensure(
            self.leader_election_renew_deadline < self.leader_election_lease_duration,
            "--leader-election-lease-duration must be longer than --leader-election-renew-deadline",
        )?;
        ensure(
            self.metrics_path.starts_with('/')
                && !["/healthz", "/readyz"].contains(&&*self.metrics_path),
            "--metrics-path must start with / and be neither /healthz nor /readyz",
        )?;
        for (flag, namespace) in [
            ("--journal-namespace", &self.journal_namespace),
            ("--leader-election-namespace", &self.leader_election_namespace),
        ] {
            if let Some(namespace) = namespace.as_ref().filter(|name| !text::is_dns_label(name)) {
                return Err(format!("{flag}: {namespace:?} is not a valid namespace"));
            }
        }
        Ok(())
    }
}

/// Reads a duration in Go's syntax, such as `1m30s` or `250ms`. Use it as the `value_parser` of
/// your own flags.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // kube's parser reads "" as zero, and its conversion drops the sign.
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if duration.is_negative() => Err("a duration cannot be negative".into()),
        Ok(duration) if Duration::from(duration) > LONGEST => {
            Err("the duration is too long".into())
        }
        Ok(duration) if !text.is_empty() => Ok(duration.into()),
        _ => Err("expected a duration with a unit, such as 500ms, 30s or 1m30s".into()),
    }
}

/// Like [`parse_duration`], for a duration that must be above 0.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval.is_zero() { Err("expected a duration above 0".into()) } else { Ok(interval) }
}

/// Boolean flags in Go's syntax: `--flag`, `--flag=true` or `--flag=false`. With this trait in
/// scope, write `#[arg(long, boolean = true)]` for one that is on by default.
pub trait BooleanFlag {
    /// Makes this such a flag.
    #[must_use]
    fn boolean(self, default: bool) -> Self;
}

impl BooleanFlag for Arg {
    fn boolean(self, default: bool) -> Self {
        self.value_name("BOOL")
            .default_value(default.to_string())
            .default_missing_value("true")
            .num_args(0..=1)
            .require_equals(true)
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }

    fn parse(line: &str) -> Result<Options, String> {
        let words = ["test"].into_iter().chain(line.split_whitespace());
        let options = Flags::try_parse_from(words).map_err(|error| error.to_string())?.options;
        options.validate().map(|()| options)
    }

    #[test]
    fn by_default_there_is_an_election_and_no_socket() {
        let options = Options::default();
        assert_eq!((options.leader_election, options.metrics_port), (true, 0));
        assert_eq!(options.validate(), Ok(()));
    }

    #[test]
    fn a_boolean_is_written_as_in_go() {
        assert!(parse("--leader-election").unwrap().leader_election);
        assert!(parse("--leader-election=True").unwrap().leader_election);
        assert!(!parse("--leader-election=false").unwrap().leader_election);
    }

    #[test]
    fn a_later_flag_gives_way_to_a_programs_own() {
        #[derive(Parser)]
        struct Older {
            #[command(flatten)]
            options: Options,
            #[arg(long)]
            stock_metrics: u8,
        }
        let flags = Older::parse_from(["test", "--stock-metrics=7", "--lib-stock-metrics"]);
        assert_eq!((flags.stock_metrics, flags.options.stock_metrics), (7, true));
        assert!(parse("--stock-metrics").unwrap().stock_metrics);
    }

    #[test]
    fn a_released_flag_gives_way_to_a_field_of_another_name() {
        #[derive(Parser)]
        struct Own {
            #[arg(long = "timeout")]
            mount_timeout: u8,
            #[command(flatten)]
            options: Options,
        }
        let flags = Own::parse_from(["test", "--timeout=7", "--lib-timeout=9s"]);
        assert_eq!((flags.mount_timeout, flags.options.timeout.as_secs()), (7, 9));
        assert_eq!(parse("--timeout=9s").unwrap().timeout.as_secs(), 9);
    }

    #[test]
    fn a_bad_value_names_its_flag() {
        for line in [
            "--timeout=",
            "--timeout=-1s",
            "--timeout=30",
            "--timeout=99999999999999999999999h",
            "--retry-interval-max=3000000000000000h",
            "--controllers=backup",
            "--worker-threads=0",
            "--metrics-port=70000",
            "--metrics-path=metrics",
            "--metrics-path=/readyz",
            "--retry-interval-start=0",
            "--retry-interval-max=1ms",
            "--leader-election=maybe",
            "--leader-election-lease-duration=10s",
            "--leader-election-retry-period=10s",
            "--journal-namespace=Kube_System",
            "--log-level=loud",
            "--logging-format=xml",
        ] {
            let flag = line.split_once('=').unwrap().0;
            assert!(parse(line).expect_err(line).contains(flag), "{line}");
        }
    }
}
