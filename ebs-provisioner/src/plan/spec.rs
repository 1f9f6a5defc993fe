//! The volume that a request asks for, worked out with no call to AWS.

use std::collections::{BTreeMap, BTreeSet};

use aws_tagging::{Chosen, Names, Records};
use provisioner_lib::{
    Claim, DataSource, ProvisionRequest, VolumeMode, aws::is_id, parameters::Mistake,
};

use super::{
    DRIVER, VolumeFlags, in_tree,
    parameters::{Parameters, Remark},
    tags,
};
use crate::model::{
    GIB, Order, Source, Volume,
    place::{self, LEGACY_ZONE, Place, ZONE},
};

/// A volume attribute.
pub const BLOCK_UNTIL_INITIALIZED: &str = "blockattachuntilinitialized";

pub(super) const SAMPLE_NAMES: Names = Names {
    claim: "data-app-0",
    namespace: "default",
    volume: "pvc-00000000-0000-0000-0000-000000000000",
};

pub struct Spec {
    pub order: Order,
    /// A new volume goes to the first; one that exists may be in any.
    pub places: Vec<Place>,
    /// Labels that the class goes by, and that no node has turned into a zone.
    pub unread_keys: BTreeSet<String>,

    /// `None` for a block volume.
    pub fs_type: Option<String>,
    pub volume_attributes: BTreeMap<String, String>,
    pub zone_key: &'static str,
    pub is_in_tree: bool,

    pub tag_records: Records,
    pub dropped_tags: Vec<String>,
    pub iops_adjustment: Option<String>,
    remarks: Vec<Remark>,
}

impl Spec {
    pub fn new(request: &ProvisionRequest, flags: &VolumeFlags) -> Result<Self, Mistake> {
        let claim = request.claim();
        let mut parameters = Parameters::of_class(&in_tree::parameters(request.class()))?;
        let is_in_tree = request.class().provisioner == in_tree::PLUGIN;
        if let Some(class) = request.attributes_class() {
            // The API server would refuse the PV, once the volume had been made.
            if is_in_tree {
                return Err(format!(
                    "volumeAttributesClassName does not work with a StorageClass of {}; use one of {DRIVER}",
                    in_tree::PLUGIN
                ).into());
            }
            parameters = parameters.with_attributes(&class.parameters)?;
        }
        let gib = size(claim)?;
        let iops = parameters.iops_for(gib)?;
        let asked = parameters.iops.map(|iops| iops.asked(gib));
        let iops_adjustment = asked
            .zip(iops)
            .filter(|&(asked, iops)| asked != i64::from(iops))
            .map(|(asked, iops)| {
                format!(
                    "A {} volume of {gib} GiB cannot have {asked} IOPS, so it gets {iops}",
                    parameters.volume_type()
                )
            });

        let fs_type = request.fs_type().unwrap_or(&flags.default_fstype).trim().to_lowercase();
        let fs_type = (claim.volume_mode != VolumeMode::Block).then_some(fs_type);
        let mut volume_attributes = parameters.format.attributes(fs_type.as_deref())?;
        if parameters.block_attach_until_initialized {
            volume_attributes.insert(BLOCK_UNTIL_INITIALIZED.into(), "true".into());
        }

        let (Chosen { tags, dropped: dropped_tags, .. }, tag_records) =
            tags::for_volume(request.into(), claim, &parameters, &flags.tags)?;
        let (places, zone_key) = places(request, flags)?;
        let rules = request
            .class()
            .allowed_topologies
            .iter()
            .flat_map(|term| term.match_label_expressions.iter().flatten());
        let unread_keys = (rules.map(|rule| rule.key.clone()))
            .filter(|key| request.topologies().iter().any(|topology| topology.contains_key(key)))
            .filter(|key| {
                places.is_empty()
                    || !(place::is_understood(key)
                        || flags.allow_empty_zones
                        || request.node().is_some())
            })
            .collect();
        let remarks = parameters.remarks();
        let order = Order {
            gib,
            volume_type: parameters.volume_type().into(),
            iops,
            throughput: parameters.usable_throughput(),
            multi_attach: is_shared(claim)?,
            encrypted: parameters.encrypted,
            relays_encryption: flags.relays_encryption(),
            kms_key: parameters.kms_key,
            source: source(request)?,
            initialization_rate: parameters.initialization_rate,
            tags,
        };
        Ok(Self {
            order,
            places,
            unread_keys,
            fs_type,
            volume_attributes,
            zone_key,
            is_in_tree,
            tag_records,
            dropped_tags,
            iops_adjustment,
            remarks,
        })
    }

    /// Tells the claim where its volume will differ from what was asked.
    pub fn report(&self, request: &ProvisionRequest) {
        for problem in &self.dropped_tags {
            request.warn("InvalidTag", &format!("Leaving out a tag: {problem}"));
        }
        for remark in &self.remarks {
            match remark {
                Remark::Ignored(text) => request.warn("ParameterIgnored", text),
                Remark::UnknownType(text) => request.warn("UnknownVolumeType", text),
            }
        }
        if let Some(adjustment) = &self.iops_adjustment {
            request.inform("IOPSAdjusted", adjustment);
        }
    }

    /// Whether a volume that an earlier call made, perhaps another controller's, will do.
    pub fn is_met_by(&self, volume: &Volume) -> bool {
        let wanted = &self.order;
        // EC2 reports a key's ARN, which says nothing of its aliases.
        let has_key = |key: &String| {
            key.contains("alias/") || volume.kms_key.as_ref().is_some_and(|arn| arn.ends_with(key))
        };
        place::allows(&self.places, volume)
            && volume.source == wanted.source
            && volume.volume_type == wanted.volume_type
            && volume.multi_attach == wanted.multi_attach
            && volume.gib >= wanted.gib
            && volume.iops >= wanted.iops
            && volume.throughput >= wanted.throughput
            && volume.encrypted >= wanted.is_encrypted()
            && wanted.kms_key.as_ref().is_none_or(has_key)
    }
}

/// The volume of a class with no parameters, for `check --aws` to try.
pub fn plain_order(flags: &VolumeFlags) -> Result<Order, Mistake> {
    let parameters = Parameters::default();
    Ok(Order {
        gib: 1,
        volume_type: parameters.volume_type().into(),
        iops: None,
        throughput: None,
        multi_attach: false,
        encrypted: None,
        relays_encryption: flags.relays_encryption(),
        kms_key: None,
        source: Source::Blank,
        initialization_rate: None,
        tags: tags::for_volume(SAMPLE_NAMES, &Claim::default(), &parameters, &flags.tags)?.0.tags,
    })
}

pub fn source(request: &ProvisionRequest) -> Result<Source, Mistake> {
    match request.source() {
        None => Ok(Source::Blank),
        Some(DataSource::Snapshot { handle, .. }) => Ok(Source::Snapshot(handle.clone())),
        Some(DataSource::Clone { handle, .. }) if !is_id("vol", handle) => {
            Err(format!("the handle of the PV to clone, {handle:?}, is not an EBS volume's id")
                .into())
        }
        Some(DataSource::Clone { handle, .. }) => Ok(Source::Volume(handle.clone())),
        Some(other) => Err(format!("EBS cannot fill a volume from {other:?}").into()),
    }
}

/// As with the stock controller, `resources.limits.storage` does not stop the rounding.
fn size(claim: &Claim) -> Result<i32, Mistake> {
    let gib = claim.bytes.div_ceil(GIB).max(1);
    let overflow =
        |_| format!("no EBS volume holds {gib}Gi; lower the claim's resources.requests.storage");
    Ok(i32::try_from(gib).map_err(overflow)?)
}

fn is_shared(claim: &Claim) -> Result<bool, &'static str> {
    let has = |mode| claim.access_modes.iter().any(|asked| asked == mode);
    match (has("ReadWriteMany"), claim.volume_mode) {
        (true, VolumeMode::Block) => Ok(true),
        (true, _) => Err(
            "accessModes: ReadWriteMany needs volumeMode: Block and type io2, since nodes cannot share a file system on EBS; or use ReadWriteOnce",
        ),
        (false, _) if has("ReadOnlyMany") => {
            Err("accessModes: EBS does not support ReadOnlyMany; use ReadWriteOnce")
        }
        (false, _) => Ok(false),
    }
}

/// Where the volume may be, and the label by which its PV says where it is.
fn places(
    request: &ProvisionRequest,
    flags: &VolumeFlags,
) -> Result<(Vec<Place>, &'static str), Mistake> {
    let places = Place::all(&in_tree::topologies(request, flags.allow_empty_zones)?);
    if let Some(node) = request.node().filter(|_| places.is_empty()) {
        return Err(format!(
            "the CSINode {} lists neither {ZONE} nor {LEGACY_ZONE}; check the node plugin",
            node.name
        )
        .into());
    }
    // A label that the node plugin has not registered may be missing from the node.
    let has = |key| request.topologies().iter().all(|topology| topology.contains_key(key));
    Ok((places, if has(LEGACY_ZONE) && !has(ZONE) { LEGACY_ZONE } else { ZONE }))
}
