//! What a claim's new size and class call for, worked out with no call to AWS.

use aws_tagging::{Chosen, Names, TagChange};
use provisioner_lib::{AttributesClass, Resize, aws::Tags, parameters::Mistake};

use super::{
    VolumeFlags,
    parameters::{Iops, Parameters, Remark},
    spec::SAMPLE_NAMES,
    tags,
};
use crate::model::{
    GIB, Settings, Volume,
    tags::{IOPS_PER_GIB, RESCALE_IOPS},
};

#[derive(Default)]
pub struct Goal {
    gib: Option<i32>,
    class: Parameters,
    tags: Tags,
    unwanted_tags: Vec<String>,
    /// What is wrong with the tags that `--warn-on-invalid-tag` left out.
    pub dropped_tags: Vec<String>,
}

impl Goal {
    pub fn new(resize: &Resize, names: Names, flags: &VolumeFlags) -> Result<Self, Mistake> {
        let gib = resize.bytes.map(|bytes| bytes.div_ceil(GIB)).map(|gib| {
            i32::try_from(gib).map_err(|_| {
                format!("no EBS volume holds {gib}Gi; lower the claim's resources.requests.storage")
            })
        });
        let mut goal = Self { gib: gib.transpose()?, ..Self::default() };
        if let Some(class) = &resize.attributes_class {
            goal.class = Parameters::default().with_attributes(&class.parameters)?;
            goal.unwanted_tags = Parameters::tag_deletions(&class.parameters)?;
            Chosen { tags: goal.tags, dropped: goal.dropped_tags, .. } =
                tags::for_parameters(names, &goal.class, &flags.tags)?;
        }
        // The PV records these as the flag's, which wins over a class as it does at creation.
        for (key, _) in flags.tags.extra_templates().iter().filter(|_| flags.tags.sync_tags) {
            goal.tags.remove(key);
            goal.unwanted_tags.retain(|unwanted| unwanted != key);
        }
        Ok(goal)
    }

    /// What a class would change, a fact to a line.
    pub fn preview(class: &AttributesClass, flags: &VolumeFlags) -> Result<Vec<String>, Mistake> {
        let mut resize = Resize::default();
        resize.attributes_class = Some(class.clone());
        let Self { class, tags, unwanted_tags, dropped_tags, .. } =
            Self::new(&resize, SAMPLE_NAMES, flags)?;
        // With no type of its own, it depends on the volume what is left out.
        let remarks = class.volume_type.iter().flat_map(|_| class.remarks());
        let warnings = remarks
            .map(|(Remark::Ignored(text) | Remark::UnknownType(text))| text)
            .chain(dropped_tags);
        let settings = [
            class.volume_type.as_ref().map(|kind| format!("the type {kind}")),
            class.iops.filter(|_| class.takes_iops()).map(|iops| match iops {
                Iops::Total(iops) => format!("{iops} IOPS"),
                Iops::PerGib(iops) => format!("{iops} IOPS for each GiB"),
            }),
            class.usable_throughput().map(|throughput| format!("{throughput} MiB/s")),
        ];
        Ok((settings.into_iter().flatten())
            .chain(tags.iter().map(|(key, value)| format!("tag {key}={value}")))
            .chain(unwanted_tags.iter().map(|key| format!("no tag {key}")))
            .chain(warnings.map(|warning| format!("warning: {warning}")))
            .collect())
    }

    /// What to ask of a volume that has these settings and tags, and the [remarks](Parameters::remarks)
    /// on that. It never shrinks.
    pub fn settings(
        &self,
        now: &Settings,
        tags: &Tags,
    ) -> Result<(Settings, Vec<Remark>), Mistake> {
        let gib = self.gib.filter(|_| self.gib > now.gib);
        let volume_type = self.class.volume_type.clone();
        let mut sizing = Parameters {
            volume_type: volume_type.clone().or(now.volume_type.clone()),
            iops: self.class.iops,
            throughput: self.class.throughput,
            raise_low_iops: true,
            ..Parameters::default()
        };
        let keeps_type = sizing.volume_type == now.volume_type;
        let is_rescaled = sizing.iops.is_none()
            && sizing.takes_iops()
            && (gib.is_some() || !keeps_type || self.class.rescale_iops_on_resize.is_some());
        if is_rescaled {
            sizing.iops = self.tagged_ratio(tags)?;
        }
        let iops = sizing.iops_for(gib.or(now.gib).unwrap_or_default())?;
        // A class or an operator may have given the volume more than its ratio.
        let iops = iops.filter(|_| !(is_rescaled && keeps_type && iops <= now.iops));
        let throughput = sizing.usable_throughput();
        Ok((Settings { gib, volume_type, iops, throughput }, sizing.remarks()))
    }

    /// Whether it names a size, and this much is enough.
    pub fn is_sized_within(&self, gib: Option<i32>) -> bool {
        self.gib.is_some() && self.gib <= gib
    }

    /// Says so if the class's IOPS had to be brought within the volume's limits.
    pub fn iops_adjustment(&self, wanted: &Settings, volume: &Volume) -> Option<String> {
        let (id, gib) = (&volume.id, wanted.gib.unwrap_or(volume.gib));
        let (asked, given) = (self.class.iops?.asked(gib), wanted.iops?);
        (asked != i64::from(given)).then(|| {
            format!("At {gib} GiB the volume {id} cannot have {asked} IOPS, so it gets {given}")
        })
    }

    /// The IOPS per GiB that the volume was made with, if they are to follow its size.
    fn tagged_ratio(&self, tags: &Tags) -> Result<Option<Iops>, Mistake> {
        let is_true = |text: &str| ["true", "t", "1"].contains(&&*text.to_ascii_lowercase());
        let is_allowed = self.class.rescale_iops_on_resize.or(tags.get(RESCALE_IOPS).map(is_true));
        let Some(ratio) = tags.get(IOPS_PER_GIB).filter(|_| is_allowed == Some(true)) else {
            return Ok(None);
        };
        let ratio: i32 = ratio.parse().map_err(|_| {
            format!("the volume's tag {} is {ratio:?}; make it a number", IOPS_PER_GIB)
        })?;
        Ok((ratio > 0).then_some(Iops::PerGib(ratio)))
    }

    /// The calls that give a volume with these tags those of the class.
    pub fn tag_changes(&self, now: &Tags) -> Vec<TagChange> {
        let is_unwanted = |key: &str| {
            self.tags.get(key).is_none() && self.unwanted_tags.iter().any(|it| it == key)
        };
        TagChange::steps(
            now.iter().filter(|(key, _)| is_unwanted(key)).collect(),
            self.tags.iter().filter(|(key, value)| now.get(key) != Some(value)).collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iops_follow_the_size_only_where_the_tags_or_the_class_say_so() {
        for (volume_type, gib, class, allowed, expected) in [
            ("io2", 40, None, "true", Some(2_000)),
            ("io2", 40, None, "false", None),
            ("io2", 10, None, "true", None),
            // The volume has more than its ratio would give.
            ("io2", 11, None, "true", None),
            ("gp2", 40, None, "true", None),
            ("io2a", 40, None, "true", Some(2_000)),
            ("gp3a", 40, None, "true", Some(2_000)),
            ("io9", 40, None, "true", Some(2_000)),
            ("gp2", 40, Some(("iops", "300")), "true", None),
            ("io1", 2_000, None, "true", Some(64_000)),
            ("io2", 40, Some(("iops", "300")), "true", Some(300)),
            ("io2", 40, Some(("iopspergb", "10")), "false", Some(400)),
            ("io2", 40, Some(("allowautoiopsincreaseonmodify", "true")), "false", Some(2_000)),
            ("io2", 40, Some(("allowautoiopsincreaseonmodify", "false")), "true", None),
            ("io2", 10, Some(("type", "gp3")), "true", Some(3_000)),
        ] {
            let parameters = class.iter().map(|&(key, value)| (key.into(), value.into())).collect();
            let class = Parameters::default().with_attributes(&parameters).unwrap();
            let goal = Goal { gib: Some(gib), class, ..Goal::default() };
            let now = Settings {
                gib: Some(10),
                volume_type: Some(volume_type.into()),
                iops: Some(600),
                throughput: None,
            };
            let tags = Tags::from_iter([(IOPS_PER_GIB, "50"), (RESCALE_IOPS, allowed)]);
            let iops = goal.settings(&now, &tags).unwrap().0.iops;
            assert_eq!(iops, expected, "{volume_type} {gib} {parameters:?} {allowed}");
        }
    }
}
