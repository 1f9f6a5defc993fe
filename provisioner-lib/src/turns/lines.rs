//! Who goes next.

use std::{collections::VecDeque, sync::Arc};

use tokio::time::Instant;

/// While both wait, retries get one turn after this many of fresh work.
const FRESH_TURNS: u8 = 3;

/// The line that a piece of work stands in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Turn {
    pub class: Arc<str>,
    pub is_retry: bool,
}

/// Within a line, the lowest number goes first.
#[derive(Clone, Debug)]
pub(crate) struct Ticket {
    pub turn: Turn,
    pub number: u64,
}

pub(crate) struct Line<T> {
    pub turn: Turn,
    pub waiting: VecDeque<(u64, T)>,
    /// When it last had a turn, or began.
    pub moved: Instant,
}

pub(crate) struct Lines<T> {
    /// In the order of their next turns. None is empty.
    lines: VecDeque<Line<T>>,
    fresh_in_a_row: u8,
}

impl<T> Default for Lines<T> {
    fn default() -> Self {
        Self { lines: VecDeque::new(), fresh_in_a_row: 0 }
    }
}

impl<T> Lines<T> {
    pub(crate) fn join(&mut self, Ticket { turn, number }: Ticket, item: T) {
        match self.lines.iter_mut().find(|line| line.turn == turn) {
            Some(Line { waiting, .. }) => {
                let index = waiting.partition_point(|(other, _)| *other < number);
                waiting.insert(index, (number, item));
            }
            None => {
                let waiting = [(number, item)].into();
                self.lines.push_back(Line { turn, waiting, moved: Instant::now() });
            }
        }
    }

    /// Takes the next in turn from the classes that `may_go`.
    pub(crate) fn next(&mut self, may_go: impl Fn(&str) -> bool) -> Option<(Ticket, T)> {
        let [fresh, retry] = [false, true].map(|is_retry| {
            let mut lines = self.lines.iter();
            lines.position(|line| line.turn.is_retry == is_retry && may_go(&line.turn.class))
        });
        let fresh = fresh.filter(|_| retry.is_none() || self.fresh_in_a_row < FRESH_TURNS);
        self.fresh_in_a_row = fresh.and(retry).map_or(0, |_| self.fresh_in_a_row + 1);
        let mut line = self.lines.remove(fresh.or(retry)?)?;
        let (number, item) = line.waiting.pop_front()?;
        let ticket = Ticket { turn: line.turn.clone(), number };
        if !line.waiting.is_empty() {
            self.lines.push_back(Line { moved: Instant::now(), ..line });
        }
        Some((ticket, item))
    }

    /// Whether the ticket was in its line.
    pub(crate) fn leave(&mut self, ticket: &Ticket) -> bool {
        let Some((line, index)) = self.locate(ticket) else { return false };
        self.lines[line].waiting.remove(index);
        self.lines.retain(|line| !line.waiting.is_empty());
        true
    }

    /// The ticket's line, and how many stand ahead of it there.
    pub(crate) fn find(&self, ticket: &Ticket) -> Option<(&Line<T>, usize)> {
        self.locate(ticket).map(|(line, index)| (&self.lines[line], index))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Line<T>> {
        self.lines.iter()
    }

    fn locate(&self, ticket: &Ticket) -> Option<(usize, usize)> {
        let line = self.lines.iter().position(|line| line.turn == ticket.turn)?;
        let waiting = &self.lines[line].waiting;
        Some((line, waiting.binary_search_by_key(&ticket.number, |(number, _)| *number).ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a piece of work of the class of that letter, and a capital is a retry.
    fn order(arrivals: &str) -> String {
        let mut lines = Lines::default();
        for (number, letter) in (0..).zip(arrivals.chars()) {
            let class = letter.to_ascii_lowercase().to_string().into();
            let turn = Turn { class, is_retry: letter.is_uppercase() };
            lines.join(Ticket { turn, number }, letter);
        }
        std::iter::from_fn(|| Some(lines.next(|_| true)?.1)).collect()
    }

    #[test]
    fn classes_take_turns_and_one_alone_has_them_all() {
        assert_eq!(order("aaaaabbc"), "abcabaaa");
    }

    #[test]
    fn fresh_work_goes_first_and_retries_keep_a_share() {
        assert_eq!(order("AAABccccccc"), "cccAcccBcAA");
    }
}
