//! Which tags of an existing volume change when `--extra-tags` or its claim does.
//!
//! Each PV records the tags that its volume was given. So only the difference is sent, which is
//! mostly the same for many volumes and so shares a call, and no other tag is ever removed.

use std::{collections::BTreeMap, time::Duration};

use provisioner_lib::{Claim, Error, ProvisionedVolume, aws::Tags};

use crate::{
    change::TagChange,
    chosen::Chosen,
    flags::TagFlags,
    record::{self, CLAIM, EXTRA, annotation, to_json},
    rules::Rules,
    template::Names,
};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Between looks at a PV that has no claim.
const UNCLAIMED_PAUSE: Duration = Duration::from_mins(5);

/// One refresh of a volume's tags.
pub struct Retagging<'a> {
    volume: &'a ProvisionedVolume,
    flags: &'a TagFlags,
    rules: &'a Rules,
    /// Who made the volume.
    pub maker: &'a str,
    /// The operator's and our own tags, but for the flag's.
    standing: Tags,
    /// What a claim cannot set.
    taken: Tags,
    extra: Difference,
    claim: Difference,
}

struct Difference {
    recorded: Tags,
    wanted: Tags,
}

impl<'a> Retagging<'a> {
    /// `weaker` are the tags that `--extra-tags` overrides, and `stronger` those that override it.
    /// `None` for a static PV, whose volume is its administrator's.
    pub fn new(
        volume: &'a ProvisionedVolume,
        flags: &'a TagFlags,
        rules: &'a Rules,
        [weaker, stronger]: [Chosen; 2],
    ) -> Result<Option<Self>, Error> {
        let Some(maker) = annotation(volume, PROVISIONED_BY) else { return Ok(None) };
        let names = Names::from(volume);
        let needs_claim = flags.extra_templates().iter().any(|(_, it)| it.contains(".PVC"));
        if names.claim.is_empty() && needs_claim {
            let wait = Error::wait("--extra-tags uses the names of a claim, and the PV has none");
            return Err(wait.retry_after(UNCLAIMED_PAUSE));
        }
        let extra = flags.extra(names, rules)?;
        extra.report(|reason, message| volume.warn(reason, message));
        let wanted =
            extra.tags.iter().filter(|(key, _)| stronger.tags.get(key).is_none()).collect();
        let taken = [&weaker, &extra, &stronger].into_iter().flat_map(Chosen::taken).collect();
        let recorded = |key| record::read(volume, key, rules);
        Ok(Some(Self {
            volume,
            flags,
            rules,
            maker,
            standing: weaker.tags.into_iter().chain(stronger.tags).collect(),
            taken,
            extra: Difference { recorded: recorded(EXTRA)?, wanted },
            claim: Difference { recorded: recorded(CLAIM)?, wanted: Tags::new() },
        }))
    }

    /// Whether any tag is, or may become, the claim's. Only then must the volume be described.
    pub fn concerns_claim(&self) -> bool {
        let has_values = |claim: &Claim| {
            !claim.untrusted_labels.is_empty() || !claim.untrusted_annotations.is_empty()
        };
        !self.claim.recorded.is_empty() || self.volume.claim().is_some_and(has_values)
    }

    /// Whether there is anything to send, or to compare with the volume's tags.
    pub fn has_work(&self) -> bool {
        self.concerns_claim() || self.extra.recorded != self.extra.wanted
    }

    /// The calls to make. `actual` are the volume's tags, if it was described.
    pub async fn begin(&mut self, actual: Option<&Tags>) -> Result<Vec<TagChange>, Error> {
        let (mut remove, mut set) = self.extra_changes(actual);
        let Some(actual) = actual else { return Ok(TagChange::steps(remove, set)) };
        self.choose_for_claim(actual, &remove);

        let Difference { recorded, wanted } = &self.claim;
        // A description can lag, so the record has a say too.
        let is_there = |key, value| [recorded, actual].iter().all(|it| it.get(key) == Some(value));
        let new: Tags = wanted.iter().filter(|(key, value)| !is_there(key, value)).collect();
        let old = recorded.iter().filter(|(key, _)| wanted.get(key).is_none() && self.is_free(key));
        let old: Tags = old.map(|(key, value)| (key, actual.get(key).unwrap_or(value))).collect();
        if !(new.is_empty() && old.is_empty()) {
            // After a kill, a tag that was set but not recorded would pass for an operator's.
            let both = recorded.iter().chain(wanted.iter()).collect();
            self.volume.save_annotation(CLAIM, &to_json(&both)).await?;
        }
        remove.extend(old);
        set.extend(new);
        Ok(TagChange::steps(remove, set))
    }

    /// The PV's annotations, once the calls have succeeded.
    pub fn finish(self) -> BTreeMap<String, String> {
        let Difference { recorded, wanted } = &self.claim;
        let claim = (!(recorded.is_empty() && wanted.is_empty())).then_some((CLAIM, wanted));
        let records = claim.into_iter().chain([(EXTRA, &self.extra.wanted)]);
        records.map(|(key, tags)| (key.into(), to_json(tags))).collect()
    }

    /// What to remove, and what to set.
    fn extra_changes(&self, actual: Option<&Tags>) -> (Tags, Tags) {
        let Difference { recorded, wanted } = &self.extra;
        let is_there = |key, value| recorded.get(key).or_else(|| actual?.get(key)) == Some(value);
        let mut set: Tags = wanted.iter().filter(|(key, value)| !is_there(key, value)).collect();
        let mut remove = Tags::new();
        for (key, value) in recorded.iter().filter(|(key, _)| wanted.get(key).is_none()) {
            let was_edited = actual.and_then(|tags| tags.get(key)).is_some_and(|now| now != value);
            match self.standing.get(key) {
                Some(original) => _ = set.insert(key, original),
                None if was_edited => {}
                None => _ = remove.insert(key, value),
            }
        }
        (remove, set)
    }

    fn choose_for_claim(&mut self, actual: &Tags, leaving: &Tags) {
        let (listed, recorded) = (self.flags.listed(), &self.claim.recorded);
        let is_anothers = |key: &str| recorded.get(key).or(leaving.get(key)).is_none();
        let others = actual.iter().filter(|(key, _)| is_anothers(key));
        let stronger = others.chain(self.taken.iter()).chain(self.extra.wanted.iter()).collect();
        let chosen = match self.volume.claim() {
            Some(claim) => listed.of_claim(claim, &stronger, self.rules),
            // A retained volume keeps the tags of the claim that it had.
            None => {
                let kept =
                    recorded.iter().filter(|(key, _)| listed.has_tag(key) && self.is_free(key));
                Chosen::from(kept.collect::<Tags>())
            }
        };
        chosen.report(|reason, message| self.volume.warn(reason, message));
        self.claim.wanted = chosen.tags;
    }

    /// Whether neither we nor the operator set a tag of this key.
    fn is_free(&self, key: &str) -> bool {
        self.standing.get(key).or(self.extra.wanted.get(key)).is_none()
    }
}
