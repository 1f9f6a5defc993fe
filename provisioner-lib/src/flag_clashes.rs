//! Letting a program's own flag win over one of the library's.

use std::collections::HashSet;

use clap::{Arg, Command, builder::Resettable};

/// Begins the name of a flag that has given way, and the id of each that must not clash by its id either.
pub(crate) const PREFIX: &str = "lib-";

/// Renames those of our flags whose names the program has taken. [Defer](Command::defer) it until
/// the command has all its flags.
pub(crate) fn give_way(command: Command, is_our_id: impl Fn(&str) -> bool) -> Command {
    let gives_way = |flag: &Arg| is_our_id(flag.get_id().as_str());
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
