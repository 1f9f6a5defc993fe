//! The client tokens of create calls.

use sha2::{Digest, Sha256};

/// The stock driver's tokens: the hash of the PV's name, then of the name with `-2`, `-3` and so on.
///
/// After a restart a claim that has failed for hours has spent hundreds, so the steps soon widen.
/// They are the same on every replay.
pub fn tokens(name: &str, generation: u32) -> impl Iterator<Item = String> {
    let steps = (0..4).chain((2..16).map(|power| 1 << power));
    steps.map(move |step: u64| {
        let seed = match u64::from(generation) + step + 1 {
            1 => name.to_owned(),
            number => format!("{name}-{number}"),
        };
        hex::encode(Sha256::digest(seed))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tokens_are_the_stock_drivers() {
        let name = "pvc-00000000-0000-0000-0000-000000000000";
        let first = "91746c84cb8da4c612f8c23c8942cb89fa0b9a8538a8b315db0d8215c5e2f2b9";
        assert_eq!(tokens(name, 0).next().unwrap(), first);
        assert_eq!(tokens(name, 0).nth(1), tokens(&format!("{name}-2"), 0).next());
        assert_eq!(tokens(name, 0).nth(2), tokens(name, 2).next());
    }
}
