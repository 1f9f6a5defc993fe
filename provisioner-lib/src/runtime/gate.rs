//! The one gate before storage is destroyed.
//!
//! Kubernetes' records can go back in time, when etcd is restored, and the cloud's cannot. So an
//! unbound claim never shows that its storage was unused, and neither does the storage's age.

use std::fmt;

/// Leave to destroy storage. Only [`Evidence::judge`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pass(Ground);

/// A reason for which storage may be destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ground {
    Released,
    NeverUsable,
    NeverPublished,
    Unwanted,
    /// A snapshot whose content is let go.
    ContentReleased,
    /// A second snapshot for one request.
    Twin,
}

/// Something that a ground needs to be shown. It displays as the doubt that remains without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Condition {
    /// No other PV names the storage, and no other content keeps the snapshot.
    Unshared,
    Unattached,
    /// A live read shows our PV Released.
    Released,
    /// And its policy Delete.
    PolicyDeletes,
    /// In this term the backend saw that it was still being made.
    Unusable,
    /// This process has sent no PV for it that may have been saved.
    NoPvSent,
    /// This process wrote the entry, and has led ever since.
    Written,
    /// A call of this request made it, rather than found it.
    Made,
    /// It is the storage that the journal entry names.
    Named,
    /// The entry is inherited, and only our own leaders have held the Lease since.
    SameEra,
    ClassDeletes,
    ClaimGone,
    /// A live read shows the content deleted, and not waiting for its VolumeSnapshot.
    ContentReleased,
    /// A live read shows that the content has recorded another snapshot.
    Superseded,
}

impl Ground {
    /// Those for volumes.
    pub(crate) const ALL: [Self; 4] =
        [Self::Released, Self::NeverUsable, Self::NeverPublished, Self::Unwanted];

    /// In the order in which a lack is reported.
    pub(crate) fn conditions(self) -> &'static [Condition] {
        use Condition::*;
        match self {
            Self::Released => &[Released, PolicyDeletes, Unshared, Unattached],
            Self::NeverUsable => &[Unshared, Unattached, Unusable, NoPvSent],
            Self::NeverPublished => &[Unshared, Unattached, Written, Made, Named, NoPvSent],
            Self::Unwanted => &[Unshared, Unattached, SameEra, ClassDeletes, ClaimGone, Named],
            Self::ContentReleased => &[ContentReleased, PolicyDeletes, Unshared],
            Self::Twin => &[Superseded, Unshared],
        }
    }
}

#[cfg(test)]
thread_local! {
    /// Lets the model show what goes wrong without each condition.
    pub static WAIVED: std::cell::Cell<Option<Condition>> = const { std::cell::Cell::new(None) };
}

/// The conditions that have been shown for one piece of storage.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub(crate) struct Evidence(u16);

impl Evidence {
    pub(crate) fn with(self, condition: Condition, is_shown: bool) -> Self {
        Self(self.0 | u16::from(is_shown) << condition as u16)
    }

    pub(crate) fn shows(self, condition: Condition) -> bool {
        #[cfg(test)]
        if WAIVED.get() == Some(condition) {
            return true;
        }
        self.0 >> condition as u16 & 1 == 1
    }

    /// A pass on any ground, or else the first thing that the `likeliest` one lacks.
    pub(crate) fn judge(self, likeliest: Ground) -> Result<Pass, Condition> {
        let lack = |ground: Ground| {
            ground.conditions().iter().copied().find(|condition| !self.shows(*condition))
        };
        let Some(doubt) = lack(likeliest) else { return Ok(Pass(likeliest)) };
        Ground::ALL.into_iter().find(|ground| lack(*ground).is_none()).map(Pass).ok_or(doubt)
    }
}

impl Pass {
    pub(crate) fn ground(self) -> Ground {
        self.0
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unshared => "a PV holds it",
            Self::Unattached => "a VolumeAttachment refers to it",
            Self::Released => "the PV is no longer Released",
            Self::PolicyDeletes => "its policy is not Delete",
            Self::ContentReleased => "its content is not being deleted",
            Self::Superseded => "its content has recorded no other snapshot",
            Self::Unusable => "it was ready for use",
            Self::NoPvSent => "a PV was sent for it that may have been saved",
            Self::Written => "it may have been used before this leader began",
            Self::Made => "this request found it rather than made it, so it may have been used",
            Self::Named => {
                "it is not the storage that the request recorded, and may have been used"
            }
            Self::SameEra => {
                "another controller may have held the Lease, and finished and used the volume"
            }
            Self::ClassDeletes => {
                "its class retains volumes, and it may have been used before this leader began"
            }
            Self::ClaimGone => {
                "its claim still exists, and may have used it before etcd was restored"
            }
        })
    }
}
