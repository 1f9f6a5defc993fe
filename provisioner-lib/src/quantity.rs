//! Kubernetes quantities as whole bytes.
//!
//! Sizes are billed, so this uses integers throughout and rounds up, as the API server does.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A quantity that is not a size in bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the size {text:?} {problem}")]
pub struct InvalidQuantity {
    text: String,
    problem: &'static str,
}

/// The number of bytes, rounded up.
///
/// ```
/// use provisioner_lib::{k8s_openapi::apimachinery::pkg::api::resource::Quantity, quantity};
///
/// assert_eq!(quantity::to_bytes(&Quantity("1.5Gi".into())), Ok(3 << 29));
/// assert_eq!(quantity::to_bytes(&Quantity("1200m".into())), Ok(2));
/// ```
pub fn to_bytes(quantity: &Quantity) -> Result<u64, InvalidQuantity> {
    let refuse = |problem| InvalidQuantity { text: quantity.0.clone(), problem };
    let text = quantity.0.trim();
    if text.starts_with('-') {
        return Err(refuse("is negative"));
    }
    let text = text.strip_prefix('+').unwrap_or(text);
    let number_end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(refuse("is not a number with an optional suffix"));
    }
    let (factor, exponent) = scale(suffix).ok_or_else(|| refuse("has an unknown suffix"))?;
    let point = whole.len() as i64 + i64::from(exponent);
    let digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0').collect();
    multiply_rounding_up(&digits, point, factor).ok_or_else(|| refuse("is too large"))
}

/// The quantity for a number of bytes, with the largest binary suffix that is exact.
pub fn from_bytes(bytes: u64) -> Quantity {
    let power = (bytes.trailing_zeros() / 10) as usize;
    Quantity(match power.checked_sub(1) {
        Some(index) if bytes > 0 => format!("{}{}", bytes >> (10 * power), BINARY_SUFFIXES[index]),
        _ => bytes.to_string(),
    })
}

/// The `storage` entry of a resource list. A size too large to count is the largest there is.
pub(crate) fn storage(resources: Option<&BTreeMap<String, Quantity>>) -> Option<u64> {
    Some(to_bytes(resources?.get("storage")?).unwrap_or(u64::MAX))
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u64, i32)> {
    const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (index + 1)), 0));
    }
    match DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        Some(index) => Some((1, 3 * (index as i32 - 3))),
        None => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

/// `factor` times the decimal number whose point stands after `point` of its `digits`.
fn multiply_rounding_up(digits: &[u8], point: i64, factor: u64) -> Option<u64> {
    // Twenty zeros more on either side change nothing: the result is already 1 or too large.
    let point = point.clamp(-20, digits.len() as i64 + 20);
    let digit = |index: i64| {
        let digit = usize::try_from(index).ok().and_then(|index| digits.get(index));
        digit.map_or(0, |digit| u128::from(*digit))
    };
    let factor = u128::from(factor);
    let whole =
        (0..point).try_fold(0_u128, |sum, index| sum.checked_mul(10)?.checked_add(digit(index)))?;
    let fraction = (point..digits.len() as i64).rev();
    let fraction = fraction.fold(0, |carry, index| (digit(index) * factor + carry).div_ceil(10));
    whole.checked_mul(factor)?.checked_add(fraction)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn bytes(text: &str) -> Result<u64, InvalidQuantity> {
        to_bytes(&Quantity(text.into()))
    }

    #[test]
    fn every_notation_is_read_and_rounded_up() {
        for (text, expected) in [
            ("0", 0),
            ("+1k", 1000),
            ("1.2Ti", 1_319_413_953_332),
            ("1319413953331200m", 1_319_413_953_332),
            (".5Ki", 512),
            ("5.", 5),
            ("1n", 1),
            ("12e6", 12_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("1E3", 1000),
            ("1e-2000000000", 1),
            ("0e2000000000", 0),
            ("1.0000000000000000000000000000000000000000001Gi", (1 << 30) + 1),
        ] {
            assert_eq!(bytes(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn the_problem_is_named() {
        for (text, problem) in [
            ("", "not a number"),
            ("1.2.3", "not a number"),
            ("-1Gi", "negative"),
            ("1GB", "unknown suffix"),
            ("16Ei", "too large"),
            ("1e2000000000", "too large"),
        ] {
            assert!(bytes(text).unwrap_err().to_string().contains(problem), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn bytes_survive_a_round_trip(number: u64, shift in 0..64_u32) {
            prop_assert_eq!(to_bytes(&from_bytes(number << shift)), Ok(number << shift));
        }

        #[test]
        fn fractions_agree_with_exact_arithmetic(thousandths in 0..1_000_000_000_u64) {
            let text = format!("{}.{:03}Gi", thousandths / 1000, thousandths % 1000);
            prop_assert_eq!(bytes(&text), Ok((thousandths << 30).div_ceil(1000)));
        }

        #[test]
        fn any_text_is_read_or_quoted_in_the_error(text in "[-+0-9.eEKMGimé ]{0,12}") {
            if let Err(error) = bytes(&text) {
                prop_assert!(error.to_string().contains(&text));
            }
        }
    }
}
