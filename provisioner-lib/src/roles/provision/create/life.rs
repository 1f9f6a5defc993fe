//! The life of one journaled request, as a state machine with no I/O.
//!
//! [`decide`] names the next step, the driver takes it, and [`advance`] takes in how it went. The
//! model in `model/` drives these same two functions through every order of faults.

use std::time::Duration;

use crate::{
    Provenance,
    provisioner::Whereabouts,
    runtime::gate::{Condition, Evidence, Ground, Pass},
};

/// Failed clean-ups before an entry is left to an operator: about eight minutes by default.
pub(crate) const MAX_FAILURES: u8 = 10;
/// The same for a backend's `wait`s, which take about 25 minutes.
pub(crate) const MAX_WAITS: u8 = 100;
/// An inherited request's storage may hold data, so a passing fault must not end its adoption.
pub(crate) const ADOPTION_FAILURES: u8 = 5;
/// The least and the greatest pause between looks for storage that may be yet to show.
const LOOKS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

/// Times count from when this leader met the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Life {
    pub rules: Rules,
    pub custody: Custody,
    pub phase: Phase,
    /// When the last call ended that may have made something.
    pub last_send: Option<Duration>,
    /// Whether a create of the PV went unanswered.
    pub may_be_published: bool,
    pub seen: Facts,
}

/// What the class and the backend fix for the whole life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rules {
    pub class_deletes: bool,
    /// Whether the backend's clean-up asks the gate about each piece of storage that it finds.
    pub is_gated: bool,
    pub visibility_lag: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Custody {
    /// This process wrote the entry, and has led ever since.
    Written,
    /// It may meanwhile have been finished and used: by another controller, unless `same_era`, or
    /// in a past that a restore of etcd undid.
    Inherited { same_era: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    /// No call has made anything.
    Unsent,
    MayExist(Trouble),
    /// The backend has returned the storage, and its PV is not known to be saved.
    Made(Trouble),
    Published,
    Removing {
        by: Removal,
        failures: u8,
        waits: u8,
    },
    Gone,
    Kept(Doubt),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Trouble {
    pub failures: u8,
    /// The last failure was a refusal that a plain retry will not change.
    pub is_refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Removal {
    /// Whatever the request left, through `abandon`.
    Request,
    /// Exactly the storage that was returned, through `delete`. It shares its name with a volume
    /// in use, so a look-up by name would find both.
    Duplicate,
}

/// Why an entry is left to an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Doubt {
    Gate(Condition),
    NameTaken,
    InheritedDuplicate,
    Backend,
    Failures,
    Waits,
}

/// What this run has read. Each is asked for only once a decision needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Facts {
    /// Whether the backend takes an inherited request for its own.
    pub is_served: Option<bool>,
    pub pv: Option<Pv>,
    pub wish: Option<Wish>,
    pub is_class_replaced: Option<bool>,
    /// Whether some node can reach the storage.
    pub is_reachable: Option<bool>,
    pub whereabouts: Option<Whereabouts>,
    pub leftover: Option<Leftover>,
    /// Set once a step has to be tried again later, which ends the run.
    pub pause: Option<Pause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    IsServed,
    Pv,
    Wish,
    IsClassReplaced,
    IsReachable,
    Whereabouts,
    Leftover(Removal),
}

/// The PV that has the request's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pv {
    Absent,
    Ours,
    /// It certainly holds other storage.
    Apart,
    Unclear,
}

/// What the claim wants now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wish {
    Same,
    /// A volume of the same class, but its selected node is gone or another.
    OtherNode,
    Nothing,
}

/// What is known of one piece of storage that has no PV of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Leftover {
    pub provenance: Option<Provenance>,
    pub is_named: bool,
    pub is_held: bool,
    pub is_attached: bool,
    pub claim_is_gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pause {
    /// For as long as the failure calls for.
    Retry,
    LookAgainIn(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Read(Fact),
    Call,
    Publish,
    /// Journal the choice to remove the storage.
    Choose(Removal),
    /// Without a pass for a gated backend, which gets one for each thing that it finds.
    Abandon(Option<Pass>),
    DeleteDuplicate(Pass),
    Wait(Pause),
    /// Wait until the backend is pointed back to where the request was made.
    Stall,
    /// The entry is another instance's.
    Leave,
    /// Clear the entry, since its PV exists.
    Finish,
    /// Clear the entry, since nothing exists.
    Clear,
    Keep(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// A new run begins, and what the last one read is stale.
    Woken,
    /// A step could not be taken, for a reason that says nothing about the request.
    Interrupted,
    Made,
    Failed {
        may_have_made: bool,
        is_refused: bool,
    },
    /// The backend says that the request is another instance's.
    Disowned,
    Saved,
    NotSaved {
        is_refused: bool,
    },
    NameTaken(Pv),
    Chosen(Removal),
    /// A look that began at this time left nothing that it could see.
    Looked(Duration),
    NothingLeft,
    CannotTell,
    Busy,
}

impl Life {
    /// An entry that was just written for a claim that a live read showed waiting.
    pub(crate) fn written(rules: Rules) -> Self {
        Self {
            rules,
            custody: Custody::Written,
            phase: Phase::Unsent,
            last_send: None,
            may_be_published: false,
            seen: Facts::default(),
        }
    }

    pub(crate) fn inherited(rules: Rules, same_era: bool, removal: Option<Removal>) -> Self {
        Self {
            custody: Custody::Inherited { same_era },
            phase: removal.map_or(Phase::MayExist(Trouble::default()), Phase::removing),
            // The former leader may have been calling until now.
            last_send: Some(Duration::ZERO),
            ..Self::written(rules)
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.custody != Custody::Written
    }

    pub(crate) fn judge(&self, leftover: Leftover) -> Result<Pass, Condition> {
        let likeliest = if self.is_inherited() { Ground::Unwanted } else { Ground::NeverPublished };
        self.evidence()
            .with(Condition::Unshared, !leftover.is_held)
            .with(Condition::Unattached, !leftover.is_attached)
            .with(Condition::Unusable, leftover.provenance == Some(Provenance::NeverUsable))
            .with(Condition::Made, leftover.provenance == Some(Provenance::Made))
            .with(Condition::Named, leftover.is_named)
            .with(Condition::ClaimGone, leftover.claim_is_gone)
            .judge(likeliest)
    }

    fn evidence(&self) -> Evidence {
        Evidence::default()
            .with(Condition::Written, self.custody == Custody::Written)
            .with(Condition::SameEra, self.custody == Custody::Inherited { same_era: true })
            .with(Condition::NoPvSent, !self.may_be_published)
            .with(Condition::ClassDeletes, self.rules.class_deletes)
    }
}

impl Phase {
    fn removing(by: Removal) -> Self {
        Self::Removing { by, failures: 0, waits: 0 }
    }
}

pub(crate) fn decide(life: &Life) -> Step {
    next_step(life).unwrap_or_else(Step::Read)
}

/// The error is the fact that the decision still lacks.
fn next_step(life: &Life) -> Result<Step, Fact> {
    let seen = &life.seen;
    match (life.phase, seen.pause) {
        (Phase::Published, _) => return Ok(Step::Finish),
        (Phase::Gone, _) => return Ok(Step::Clear),
        (Phase::Kept(doubt), _) => return Ok(Step::Keep(doubt)),
        (_, Some(pause)) => return Ok(Step::Wait(pause)),
        (Phase::Unsent, None) => return Ok(Step::Call),
        _ => {}
    }
    if life.is_inherited() && !seen.is_served.ok_or(Fact::IsServed)? {
        return Ok(Step::Leave);
    }
    match (seen.pv.ok_or(Fact::Pv)?, life.phase) {
        (Pv::Ours, _) => Ok(Step::Finish),
        // Only the PV that was built for it could name it to `delete`, and that is not journaled.
        (_, Phase::Removing { by: Removal::Duplicate, .. }) | (Pv::Apart, Phase::Made(_))
            if life.is_inherited() =>
        {
            Ok(Step::Keep(Doubt::InheritedDuplicate))
        }
        (_, Phase::Removing { by: Removal::Duplicate, .. }) | (Pv::Apart, Phase::Made(_)) => {
            remove(life, Removal::Duplicate)
        }
        (Pv::Apart | Pv::Unclear, _) => Ok(Step::Keep(Doubt::NameTaken)),
        (Pv::Absent, Phase::MayExist(trouble))
            if !trouble.is_refused && is_wanted(life, trouble)? =>
        {
            in_place(life, Step::Call)
        }
        (Pv::Absent, Phase::Made(trouble)) if is_wanted(life, trouble)? => Ok(Step::Publish),
        // The PV may yet turn up, so it is settled by saving it, if that can be done.
        (Pv::Absent, Phase::Made(trouble)) if !life.evidence().shows(Condition::NoPvSent) => {
            let is_hopeless = trouble.is_refused || trouble.failures >= MAX_FAILURES;
            let doubt = Doubt::Gate(Condition::NoPvSent);
            Ok(if is_hopeless { Step::Keep(doubt) } else { Step::Publish })
        }
        (Pv::Absent, _) => remove(life, Removal::Request),
    }
}

/// A request that works is finished as it began. One that fails gives way to a new class or node.
fn is_wanted(life: &Life, trouble: Trouble) -> Result<bool, Fact> {
    let seen = &life.seen;
    let keeps_failing = trouble.failures >= if life.is_inherited() { ADOPTION_FAILURES } else { 1 };
    Ok(match seen.wish.ok_or(Fact::Wish)? {
        Wish::Same => !(keeps_failing && seen.is_class_replaced.ok_or(Fact::IsClassReplaced)?),
        Wish::OtherNode => {
            life.is_inherited() && !keeps_failing && seen.is_reachable.ok_or(Fact::IsReachable)?
        }
        Wish::Nothing => false,
    })
}

fn remove(life: &Life, by: Removal) -> Result<Step, Fact> {
    let step = match by {
        Removal::Request if life.rules.is_gated => Step::Abandon(None),
        _ => match life.judge(life.seen.leftover.ok_or(Fact::Leftover(by))?) {
            Ok(pass) if by == Removal::Duplicate => Step::DeleteDuplicate(pass),
            Ok(pass) => Step::Abandon(Some(pass)),
            Err(doubt) => return Ok(Step::Keep(Doubt::Gate(doubt))),
        },
    };
    match life.phase {
        Phase::Removing { .. } => in_place(life, step),
        _ => Ok(Step::Choose(by)),
    }
}

/// In another account or region a replay would make a second volume, and a clean-up find nothing.
fn in_place(life: &Life, step: Step) -> Result<Step, Fact> {
    let whereabouts = life.seen.whereabouts.ok_or(Fact::Whereabouts)?;
    Ok(if whereabouts == Whereabouts::Elsewhere { Step::Stall } else { step })
}

pub(crate) fn advance(mut life: Life, outcome: Outcome, now: Duration) -> Life {
    let unread = Facts { is_served: life.seen.is_served, ..Facts::default() };
    match outcome {
        Outcome::Woken => {
            life.seen = Facts { is_served: unread.is_served.filter(|is| *is), ..unread }
        }
        Outcome::Interrupted => life.seen.pause = Some(Pause::Retry),
        Outcome::Made => {
            // A PV that has come meanwhile shows as a conflict, so a first attempt reads nothing.
            let wish = (!life.is_inherited()).then_some(Wish::Same);
            life.seen = Facts { pv: Some(Pv::Absent), wish, ..unread };
            (life.phase, life.last_send) = (Phase::Made(Trouble::default()), Some(now));
        }
        Outcome::Failed { may_have_made, is_refused } => {
            life.last_send = may_have_made.then_some(now).or(life.last_send);
            life.phase = failed(&life, is_refused);
            // A refused request is cleaned up at once.
            let is_over = matches!(life.phase, Phase::MayExist(Trouble { is_refused: true, .. }));
            life.seen = Facts { pause: (!is_over).then_some(Pause::Retry), ..unread };
        }
        Outcome::Disowned => life.seen.is_served = Some(false),
        Outcome::Saved => life.phase = Phase::Published,
        Outcome::NotSaved { is_refused } => {
            life.may_be_published |= !is_refused;
            (life.phase, life.seen.pause) = (failed(&life, is_refused), Some(Pause::Retry));
        }
        Outcome::NameTaken(pv) => life.seen.pv = Some(pv),
        Outcome::Chosen(by) => life.phase = Phase::removing(by),
        Outcome::Looked(began) => {
            // Also after a removal: an earlier call may have made a second volume, still unseen.
            let since = began.saturating_sub(life.last_send.unwrap_or_default());
            match life.rules.visibility_lag.saturating_sub(since) {
                Duration::ZERO => life.phase = Phase::Gone,
                left => {
                    let pause = since.clamp(LOOKS[0], LOOKS[1]).min(left);
                    life.seen.pause = Some(Pause::LookAgainIn(pause));
                }
            }
        }
        Outcome::NothingLeft => life.phase = Phase::Gone,
        Outcome::CannotTell => life.phase = Phase::Kept(Doubt::Backend),
        Outcome::Busy => {
            life.seen.pause = Some(Pause::Retry);
            if let Phase::Removing { waits, .. } = &mut life.phase {
                *waits += 1;
                if *waits >= MAX_WAITS {
                    life.phase = Phase::Kept(Doubt::Waits);
                }
            }
        }
    }
    life
}

fn failed(life: &Life, is_refused: bool) -> Phase {
    let worse =
        |trouble: Trouble| Trouble { failures: trouble.failures.saturating_add(1), is_refused };
    match life.phase {
        Phase::Unsent if life.last_send.is_none() => Phase::Gone,
        Phase::Unsent => Phase::MayExist(worse(Trouble::default())),
        Phase::MayExist(trouble) => Phase::MayExist(worse(trouble)),
        Phase::Made(trouble) => Phase::Made(worse(trouble)),
        Phase::Removing { failures, .. } if failures + 1 >= MAX_FAILURES => {
            Phase::Kept(Doubt::Failures)
        }
        Phase::Removing { by, failures, waits } => {
            Phase::Removing { by, failures: failures + 1, waits }
        }
        ended @ (Phase::Published | Phase::Gone | Phase::Kept(_)) => ended,
    }
}
