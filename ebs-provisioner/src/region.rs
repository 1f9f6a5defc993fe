//! What zones say of the region that a volume is in, for PVs and requests that record no place.

use provisioner_lib::{Error, ProvisionedVolume};

use crate::{ec2::Ec2, placement::Place, pv};

/// A zone's name begins with its region's, which ends at the first number.
pub fn of_zone(zone: &str) -> &str {
    let number = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(zone.len());
    let digits = zone[number..].bytes().take_while(u8::is_ascii_digit).count();
    &zone[..number + digits]
}

/// Fails unless a volume that EC2 does not know may be taken to be gone.
pub fn confirm_absence(ec2: &Ec2, volume: &ProvisionedVolume) -> Result<(), Error> {
    check(ec2, pv::zones(volume.pv()))?;
    volume.confirm_absence()
}

/// Fails if an earlier call for these places must have gone to another region.
pub fn check_places(ec2: &Ec2, places: &[Place]) -> Result<(), Error> {
    check(ec2, places.iter().filter_map(|place| place.zone.as_deref()))
}

fn check<'a>(ec2: &Ec2, zones: impl Iterator<Item = &'a str>) -> Result<(), Error> {
    let checks =
        zones.filter(|zone| is_zone(zone)).map(|zone| ec2.api.account.check_region(of_zone(zone)));
    checks.reduce(Result::or).unwrap_or(Ok(()))
}

/// A static PV can give anything as its zone, such as `use1-az1` or `rack-1`.
fn is_zone(name: &str) -> bool {
    let region = of_zone(name);
    region.split('-').count() >= 3 && region.len() < name.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_zone_gives_its_region() {
        for (zone, region) in [
            ("us-west-2a", "us-west-2"),
            ("us-gov-east-1b", "us-gov-east-1"),
            ("us-west-2-lax-1a", "us-west-2"),
            ("us-east-1-wl1-bos-wlz-1", "us-east-1"),
        ] {
            assert_eq!((of_zone(zone), is_zone(zone)), (region, true));
        }
        assert_eq!(of_zone(""), "");
        assert_eq!(["", "use1-az1", "rack-1a", "our-own-zone"].map(is_zone), [false; 4]);
    }
}
