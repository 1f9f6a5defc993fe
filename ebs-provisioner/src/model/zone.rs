//! The names of zones.

/// A zone's name begins with its region's, which ends at the first number.
pub fn region_of(zone: &str) -> &str {
    let number = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(zone.len());
    let digits = zone[number..].bytes().take_while(u8::is_ascii_digit).count();
    &zone[..number + digits]
}

/// A static PV can give anything as its zone, such as `use1-az1` or `rack-1`.
pub fn is_zone(name: &str) -> bool {
    let region = region_of(name);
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
            assert_eq!((region_of(zone), is_zone(zone)), (region, true));
        }
        assert_eq!(region_of(""), "");
        assert_eq!(["", "use1-az1", "rack-1a", "our-own-zone"].map(is_zone), [false; 4]);
    }
}
