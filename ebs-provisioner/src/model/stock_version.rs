//! A release of the stock driver, whose create calls ours must match.

use std::str::FromStr;

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StockVersion(u32, u32);

impl StockVersion {
    /// Whether it sends the class's encryption settings as they stand, and none that are unset.
    pub fn relays_encryption(self) -> bool {
        self >= Self(1, 66)
    }
}

impl FromStr for StockVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut numbers = text.trim().trim_start_matches(['v', 'V']).split('.').map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(1)), Some(Ok(minor))) => Ok(Self(1, minor)),
            _ => Err("expected the version of the driver, such as v1.69.0, and not of its chart"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_be_an_images_tag() {
        for text in ["1.69", "v1.69.0", " v1.69.1-eksbuild.2"] {
            assert_eq!(text.parse(), Ok(StockVersion(1, 69)));
        }
        for text in ["", "1", "latest", "v1.x", "2.69.0", "1.99999999999"] {
            assert!(text.parse::<StockVersion>().is_err(), "{text}");
        }
    }
}
