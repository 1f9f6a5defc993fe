//! Letting a program's own flag win over one of the library's.

use std::collections::HashSet;

use clap::{Arg, Command, builder::Resettable};

/// Begins the id of each flag that gives way, and its name once it has.
pub(crate) const PREFIX: &str = "lib-";

pub(crate) trait GiveWay {
    /// Takes effect when the command is built, by when it has all its flags.
    fn give_way_to_own_flags(self) -> Self;
}

impl GiveWay for Command {
    fn give_way_to_own_flags(self) -> Self {
        self.defer(rename_clashes)
    }
}

fn rename_clashes(command: Command) -> Command {
    let gives_way = |flag: &Arg| flag.get_id().as_str().starts_with(PREFIX);
    let own = command.get_arguments().filter(|flag| !gives_way(flag));
    let taken: HashSet<String> = own
        .flat_map(|flag| flag.get_all_aliases().into_iter().flatten().chain(flag.get_long()))
        .map(Into::into)
        .collect();
    command.mut_args(|mut flag| {
        if !gives_way(&flag) {
            return flag;
        }
        if flag.get_all_aliases().into_iter().flatten().any(|alias| taken.contains(alias)) {
            flag = flag.alias(Resettable::Reset);
        }
        match flag.get_long().filter(|name| taken.contains(*name)) {
            Some(name) => flag.clone().long(format!("{PREFIX}{name}")),
            None => flag,
        }
    })
}
