//! The simulator as a program.

use std::{io::Write, time::Duration};

use anyhow::Context;
use aws_simulator::{Action, Config, Rate, Simulator, Switch};
use clap::{Parser, ValueEnum};

/// Simulates EC2, FSx and STS on a loopback port, until it is interrupted.
///
/// Prints the environment for clients as shell commands. GET /status gives the counts of calls and
/// what exists, as JSON.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// The port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Simulated seconds per real second
    #[arg(long, default_value_t = 1.0)]
    time_scale: f64,
    /// Switches to turn on
    #[arg(long = "switch", value_name = "NAME", value_delimiter = ',')]
    switches: Vec<Switch>,
    /// Turn every switch on
    #[arg(long)]
    all_switches: bool,
    /// An action's bucket, such as CreateVolume=400:20
    #[arg(long = "rate", value_name = "ACTION=BURST:PER_SECOND", value_parser = parse_rate)]
    rates: Vec<(Action, Rate)>,
    /// Another client's share of an action's refill, such as CreateVolume=0.5
    #[arg(long = "rival", value_name = "ACTION=SHARE", value_parser = parse_rival)]
    rivals: Vec<(Action, f64)>,
    /// How many file systems of other people the account starts with
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    file_systems: usize,
    /// How long a file system takes to create, in simulated seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    file_system_creating: u32,
}

fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let mut config = Config { port: flags.port, ..Config::scaled(flags.time_scale) };
    config.switches.extend(if flags.all_switches {
        Switch::value_variants()
    } else {
        &flags.switches
    });
    config.timing.file_system_creating = Duration::from_secs(flags.file_system_creating.into());

    let aws =
        Simulator::start(config).with_context(|| format!("cannot start on port {}", flags.port))?;
    for (action, rate) in flags.rates {
        aws.set_rate(action, rate);
    }
    for (action, share) in flags.rivals {
        aws.set_rival(action, share);
    }
    aws.add_file_systems(flags.file_systems);

    let mut out = std::io::stdout();
    for (name, value) in aws.env() {
        writeln!(out, "export {name}={value}")?;
    }
    writeln!(out, "# Ready. Counts and resources: {}/status", aws.endpoint())?;
    loop {
        std::thread::park();
    }
}

fn parse_rate(text: &str) -> anyhow::Result<(Action, Rate)> {
    let (action, rate) = split_action(text)?;
    let (burst, per_second) = rate.split_once(':').context("expected BURST:PER_SECOND")?;
    Ok((action, Rate::new(burst.parse()?, non_negative(per_second)?)))
}

fn parse_rival(text: &str) -> anyhow::Result<(Action, f64)> {
    let (action, share) = split_action(text)?;
    Ok((action, non_negative(share)?))
}

fn split_action(text: &str) -> anyhow::Result<(Action, &str)> {
    let (name, rest) = text.split_once('=').context("expected an action and '='")?;
    let action = Action::from_str(name, true)
        .ok()
        .with_context(|| format!("{name} is not a simulated action"))?;
    Ok((action, rest))
}

fn non_negative(text: &str) -> anyhow::Result<f64> {
    let number: f64 = text.parse()?;
    anyhow::ensure!(number.is_finite() && number >= 0.0, "{text} is not a number from 0 up");
    Ok(number)
}
