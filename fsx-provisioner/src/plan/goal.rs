//! The calls that a claim's new size and class take, worked out from a description.

use provisioner_lib::{Resize, parameters::Mistake};

use super::{metadata, parameters::attributes, tuning};
use crate::model::{Change, FileSystem, GIB, Kind, Progress, Settings, Update, tier::SCRATCH_1};

pub struct Goal {
    bytes: Option<u64>,
    /// The class's name, and the settings that it names. Any other stays as it is.
    class: Option<(String, Settings)>,
}

impl Goal {
    pub fn new(resize: &Resize) -> Result<Self, Mistake> {
        let class = resize.attributes_class.as_ref();
        let class = class.map(|class| attributes::read(class).map(|it| (class.name.clone(), it)));
        Ok(Self { bytes: resize.bytes, class: class.transpose()? })
    }

    /// The calls that are still to be made, in their order. One that FSx would refuse stops all.
    pub fn steps(&self, fs: &FileSystem) -> Result<Vec<Change>, Mistake> {
        let (gib, mut after) = (fs.gib.and_then(|gib| gib.try_into().ok()), fs.settings.clone());
        let mut steps = Vec::new();
        if let Some((name, wish)) = &self.class {
            attributes::refuse(name, tuning::broken(&fs.settings, gib, wish))?;
            after = tuning::overlay(&fs.settings, wish);
            let parts = Kind::IN_ORDER.map(|kind| tuning::lacking(kind, &fs.settings, wish));
            steps
                .extend(parts.into_iter().flatten().map(|settings| Change { gib: None, settings }));
        }
        if let Some(bytes) = self.bytes.filter(|_| self.lacks(Kind::Capacity, fs)) {
            let gib = next_size(fs, bytes)?;
            metadata::check_growth(&after, gib)?;
            steps.push(Change::growth(gib));
        }
        steps.sort_by_key(Change::kind);
        Ok(steps)
    }

    pub fn lacks(&self, kind: Kind, fs: &FileSystem) -> bool {
        self.lacks_after(&Change::default(), kind, fs)
    }

    /// Whether the change gives what is wanted of its kind, and something is.
    pub fn is_served_by(&self, change: &Change, fs: &FileSystem) -> bool {
        self.names(change.kind()) && !self.lacks_after(change, change.kind(), fs)
    }

    /// An update whose end must be seen before anything is sent, or said to be done.
    pub fn awaited<'a>(&self, fs: &'a FileSystem) -> Option<&'a Update> {
        let has_work = Kind::IN_ORDER.into_iter().any(|kind| self.lacks(kind, fs));
        let matters = |update: &Update| has_work || self.names(update.change.kind());
        fs.updates.iter().find(|update| update.progress == Progress::UnderWay && matters(update))
    }

    fn lacks_after(&self, change: &Change, kind: Kind, fs: &FileSystem) -> bool {
        if kind == Kind::Capacity {
            let gib = change.gib.map(|gib| gib.unsigned_abs().into()).or(fs.gib).unwrap_or(0);
            return !fs.is_elastic() && self.bytes > Some(gib * GIB);
        }
        let now = tuning::overlay(&fs.settings, &change.settings);
        self.class.as_ref().is_some_and(|(_, wish)| tuning::lacking(kind, &now, wish).is_some())
    }

    fn names(&self, kind: Kind) -> bool {
        let Some((_, wish)) = self.class.as_ref().filter(|_| kind != Kind::Capacity) else {
            return kind == Kind::Capacity && self.bytes.is_some();
        };
        match kind {
            Kind::Metadata => wish.metadata_mode.is_some(),
            Kind::Throughput => wish.throughput.or(wish.throughput_capacity).is_some(),
            Kind::ReadCache => wish.read_cache_mode.is_some(),
            Kind::Upkeep | Kind::Capacity => true,
        }
    }
}

fn next_size(fs: &FileSystem, bytes: u64) -> Result<i32, Mistake> {
    let id = &fs.id;
    match fs.tier.as_ref().filter(|_| fs.gib.is_some()) {
        None => Err(format!("{id} is not a Lustre file system with a capacity that can be set").into()),
        Some(tier) if tier.deployment == SCRATCH_1 => Err(format!(
            "{id} is of deploymentType SCRATCH_1, which FSx cannot grow; copy its data to a larger claim"
        ).into()),
        Some(tier) => tier.round_up(bytes, None),
    }
}
