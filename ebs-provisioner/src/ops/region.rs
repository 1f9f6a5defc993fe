//! What zones say of the region that a volume is in, for PVs and requests that record no place.

use provisioner_lib::{Error, ProvisionRequest, ProvisionedVolume};

use crate::{
    ec2::Ec2,
    model::{
        Place,
        zone::{is_zone, region_of},
    },
    plan::pv,
};

/// Fails unless a volume that EC2 does not know may be taken to be gone.
pub fn confirm_absence(ec2: &Ec2, volume: &ProvisionedVolume) -> Result<(), Error> {
    check(ec2, pv::zones(volume.pv()))?;
    volume.confirm_absence()
}

/// Fails if an earlier call for these places must have gone to another region.
pub fn check_places(ec2: &Ec2, request: &ProvisionRequest, places: &[Place]) -> Result<(), Error> {
    // A class can name any zone, so the record is the better witness.
    if request.records_place() {
        return Ok(());
    }
    check(ec2, places.iter().filter_map(|place| place.zone.as_deref()))
}

fn check<'a>(ec2: &Ec2, zones: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    let checks = zones
        .filter(|zone| is_zone(zone))
        .map(|zone| ec2.api.account.check_region(region_of(zone)));
    checks.reduce(Result::or).unwrap_or(Ok(()))
}
