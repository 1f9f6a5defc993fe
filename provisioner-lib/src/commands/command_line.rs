//! One command line from a program's flags, the library's, and the subcommands.
//!
//! The library's flags go in under other ids, so that the program's can have any name. Their values
//! are then read again by a parser that has the usual ones.

use std::ffi::OsString;

use clap::{Arg, ArgMatches, Args, FromArgMatches, Subcommand};

use super::Command;
use crate::{
    Options,
    flag_clashes::{PREFIX, give_way},
};

fn library() -> clap::Command {
    Options::augment_args(clap::Command::new("library")).no_binary_name(true)
}

fn id(flag: &Arg) -> String {
    format!("{PREFIX}{}", flag.get_id())
}

/// `defaults` are by the flags' names, and `offers` chooses the subcommands.
pub(super) fn join(
    own: clap::Command,
    defaults: &[(String, String)],
    offers: impl Fn(&str) -> bool,
) -> Result<clap::Command, String> {
    let mut flags = Vec::from_iter(library().get_arguments().cloned());
    for (name, value) in defaults {
        let flag = flags.iter_mut().find(|flag| flag.get_long() == Some(name));
        let flag =
            flag.ok_or_else(|| format!("the library has no flag --{name} to give a default"))?;
        *flag = flag.clone().default_value(value.clone());
    }
    // Global, so that they can follow a subcommand too.
    let flags = flags.iter().map(|flag| {
        flag.clone().id(id(flag)).global(true).help_heading("Options of every provisioner")
    });
    let all = Command::augment_subcommands(clap::Command::new("all"));
    let subcommands = all.get_subcommands().filter(|it| offers(it.get_name())).cloned();
    Ok(own
        .args(flags)
        .subcommands(subcommands)
        .subcommand_negates_reqs(true)
        .defer(|command| give_way(command, |id| id.starts_with(PREFIX))))
}

pub(super) fn options(matches: &ArgMatches) -> Result<Options, clap::Error> {
    let mut words = Vec::new();
    for flag in library().get_arguments() {
        for value in matches.get_raw(&id(flag)).into_iter().flatten() {
            let mut word = OsString::from(format!("--{}=", flag.get_long().unwrap_or_default()));
            word.push(value);
            words.push(word);
        }
    }
    Options::from_arg_matches(&library().try_get_matches_from(words)?)
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::Role;

    #[derive(Parser)]
    struct Own {
        #[arg(long, default_value = "1")]
        timeout: u8,
        #[arg(long, default_value = "1")]
        concurrency: u8,
    }

    fn parse(line: &str) -> Result<(Own, Options), clap::Error> {
        let defaults = [("worker-threads".into(), "4".into())];
        let command = join(Own::command(), &defaults, |name| name != "check").unwrap();
        let matches = command.try_get_matches_from(line.split(' '))?;
        Ok((Own::from_arg_matches(&matches)?, options(&matches)?))
    }

    #[test]
    fn a_programs_flag_wins_and_the_librarys_is_still_there() {
        let (own, options) = parse("any --timeout=7 --concurrency=8 --lib-timeout=9s").unwrap();
        assert_eq!((own.timeout, own.concurrency), (7, 8));
        assert_eq!((options.timeout.as_secs(), options.worker_threads.get()), (9, 4));
    }

    #[test]
    fn every_form_of_value_comes_through() {
        let line = "any --leader-election=false --stock-metrics status --controllers provision,resize --metrics-port 9";
        let (_, options) = parse(line).unwrap();
        assert_eq!((options.leader_election, options.stock_metrics), (false, true));
        assert_eq!(
            (options.controllers, options.metrics_port),
            (vec![Role::Provision, Role::Resize], 9)
        );
        assert_eq!(options.kubeconfig, None);
    }

    #[test]
    fn what_is_not_there_is_refused() {
        assert!(parse("any check").is_err());
        let misspelt = [("workers".into(), "4".into())];
        assert!(join(Own::command(), &misspelt, |_| true).unwrap_err().contains("--workers"));
    }
}
