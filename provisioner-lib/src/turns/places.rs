//! A limit on work in flight that one class cannot use up.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::lines::{Lines, Ticket, Turn};

/// Taking turns is no help if one class's work hangs in every place. So work that has run for this
/// long counts only against its own class.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Places<T> {
    limit: usize,
    /// `None` if work counts against all classes for as long as it runs.
    patience: Option<Duration>,
    lines: Lines<T>,
    tickets: u64,
    running: HashMap<Arc<str>, usize>,
    /// The running work that counts against all classes, oldest first.
    shared: VecDeque<(u64, Instant)>,
}

/// Where a ticket stands.
pub(crate) struct Position {
    /// Counted from 1, over all the lines that it takes turns with.
    pub number: usize,
    pub moved: Instant,
}

impl<T> Places<T> {
    /// At most `limit` at once for each class, and at most that many in all that have just begun.
    pub(crate) fn per_class(limit: usize) -> Self {
        Self { patience: Some(PATIENCE), ..Self::in_all(limit) }
    }

    pub(crate) fn in_all(limit: usize) -> Self {
        let (lines, running, shared) = Default::default();
        Self { limit, patience: None, lines, tickets: 0, running, shared }
    }

    pub(crate) fn ticket(&mut self, turn: Turn) -> Ticket {
        self.tickets += 1;
        Ticket { turn, number: self.tickets }
    }

    /// A ticket that has been used before keeps its place.
    pub(crate) fn join(&mut self, ticket: &Ticket, item: T) {
        self.lines.join(ticket.clone(), item);
    }

    /// Gives a place to the next in turn, if there is one to give.
    pub(crate) fn admit(&mut self) -> Option<T> {
        let now = Instant::now();
        while self.next_opening().is_some_and(|opening| opening <= now) {
            self.shared.pop_front();
        }
        if self.shared.len() >= self.limit {
            return None;
        }
        let has_room =
            |class: &str| self.running.get(class).is_none_or(|count| *count < self.limit);
        let (ticket, item) = self.lines.next(has_room)?;
        *self.running.entry(ticket.turn.class).or_default() += 1;
        self.shared.push_back((ticket.number, now));
        Some(item)
    }

    /// Gives up the ticket's place, or its spot in line.
    pub(crate) fn leave(&mut self, ticket: &Ticket) {
        if self.lines.leave(ticket) {
            return;
        }
        let shared = self.shared.iter().position(|(number, _)| *number == ticket.number);
        shared.inspect(|index| _ = self.shared.remove(*index));
        if let Some(count) = self.running.get_mut(&ticket.turn.class) {
            *count -= 1;
        }
        self.running.retain(|_, count| *count > 0);
    }

    /// When to call [`admit`](Self::admit) again, although nothing has ended.
    pub(crate) fn next_look(&self) -> Option<Instant> {
        self.lines.iter().next()?;
        self.next_opening().or(self.patience.map(|patience| Instant::now() + patience))
    }

    fn next_opening(&self) -> Option<Instant> {
        let (_, began) = self.shared.front().filter(|_| self.shared.len() >= self.limit)?;
        Some(*began + self.patience?)
    }

    pub(crate) fn position(&self, ticket: &Ticket) -> Option<Position> {
        let (line, ahead) = self.lines.find(ticket)?;
        let peers = self.lines.iter().filter(|other| other.turn.is_retry <= ticket.turn.is_retry);
        let number = peers.map(|other| other.waiting.len().min(ahead + 1)).sum();
        Some(Position { number, moved: line.moved })
    }

    pub(crate) fn longest_line(&self) -> Option<Turn> {
        self.lines.iter().max_by_key(|line| line.waiting.len()).map(|line| line.turn.clone())
    }
}
