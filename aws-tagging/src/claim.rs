//! Tags from a claim's labels and annotations. A tenant writes the values, so they are only data.

use provisioner_lib::{Capabilities, Claim, aws::Tags, parameters::Mistake};

use crate::{
    chosen::Chosen,
    rules::{Rules, reserved},
};

/// AWS's own tags, whose keys begin with `aws:`, come on top.
const MAX_TAGS: usize = 50;
const LABEL: &str = "label";
const ANNOTATION: &str = "annotation";

/// The keys of `--tags-from-labels` and then of `--tags-from-annotations`, in their order.
pub struct Listed<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    kind: &'static str,
    key: &'a str,
    tag: &'a str,
}

impl<'a> Listed<'a> {
    pub(crate) fn new(labels: &'a [String], annotations: &'a [String]) -> Self {
        let entries = |kind: &'static str, lists: &'a [String]| {
            let items = lists.iter().flat_map(|list| list.split(','));
            items.filter(|item| !item.trim().is_empty()).map(move |item| {
                let (key, tag) = item.split_once('=').unwrap_or((item, item));
                Entry { kind, key: key.trim(), tag: tag.trim() }
            })
        };
        Self(entries(LABEL, labels).chain(entries(ANNOTATION, annotations)).collect())
    }

    /// Whether claims have no say in tags.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A line for each key.
    pub fn describe(&self) -> Vec<String> {
        let line =
            |Entry { kind, key, tag }: &Entry| format!("tag {tag} from the claim's {kind} {key}");
        self.0.iter().map(line).collect()
    }

    /// The claim's tags for storage that has the `stronger` ones, and so their room.
    pub fn of_claim(&self, claim: &Claim, stronger: &Tags, rules: &Rules) -> Chosen {
        let mut chosen = Chosen::default();
        for entry @ Entry { kind, key, tag } in &self.0 {
            // Of several keys for one tag, the first that the claim has is used.
            let Some(value) = entry.value(claim).filter(|_| chosen.tags.get(tag).is_none()) else {
                continue;
            };
            let outcome = match stronger.get(tag) {
                Some(same) if same == value => continue,
                Some(_) => {
                    Err(format!("the tag {tag:?} is already set, and a claim cannot replace it")
                        .into())
                }
                None if chosen.tags.len() >= room(stronger) => Err(no_room(tag)),
                None => check_value(tag, value, rules),
            };
            match outcome {
                Ok(()) => _ = chosen.tags.insert(*tag, value),
                Err(problem) => chosen.dropped.push(format!("the claim's {kind} {key}: {problem}")),
            }
        }
        chosen
    }

    /// Those of a volume's tags that its snapshot is to get, beside the `stronger` ones.
    pub fn carried(&self, volume: &Tags, stronger: &Tags) -> Chosen {
        let mut chosen = Chosen::default();
        for Entry { tag, .. } in &self.0 {
            let is_taken = stronger.get(tag).or(chosen.tags.get(tag)).is_some();
            match volume.get(tag).filter(|_| !is_taken) {
                Some(_) if chosen.tags.len() >= room(stronger) => {
                    chosen.dropped.push(no_room(tag).to_string())
                }
                Some(value) => _ = chosen.tags.insert(*tag, value),
                None => {}
            }
        }
        chosen
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.0.iter().any(|entry| entry.tag == tag)
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        let keys = |kind| self.0.iter().filter(move |it| it.kind == kind).map(|it| it.key);
        Capabilities::default().claim_labels(keys(LABEL)).claim_annotations(keys(ANNOTATION))
    }

    pub(crate) fn check(&self, rules: &Rules) -> Result<(), Mistake> {
        self.0.iter().try_for_each(|entry| {
            let flag = |problem| format!("--tags-from-{}s: {problem}", entry.kind).into();
            entry.check(rules).map_err(flag)
        })
    }
}

impl Entry<'_> {
    fn value<'c>(&self, claim: &'c Claim) -> Option<&'c str> {
        let all =
            if self.kind == LABEL { &claim.untrusted_labels } else { &claim.untrusted_annotations };
        all.get(self.key).map(String::as_str)
    }

    fn check(&self, rules: &Rules) -> Result<(), Mistake> {
        let Self { kind, key, tag } = *self;
        let is_part = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !key.splitn(2, '/').all(is_part) {
            return Err(format!("no {kind} can have the key {key:?}; give exact keys").into());
        }
        // These say whose storage it is, whatever the service.
        if tag.starts_with("kubernetes.io") || tag.starts_with("CSIVolume") {
            return Err(reserved(tag));
        }
        rules.check(tag, "")
    }
}

fn check_value(tag: &str, value: &str, rules: &Rules) -> Result<(), Mistake> {
    // EC2's replies are XML, and one that cannot be read would fail the describes of all who share it.
    match value.chars().find(|c| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')) {
        Some(bad) => Err(format!("the tag {tag:?} holds the unprintable character {bad:?}").into()),
        None => rules.check(tag, value),
    }
}

fn room(beside: &Tags) -> usize {
    MAX_TAGS.saturating_sub(beside.iter().filter(|(key, _)| !key.starts_with("aws:")).count())
}

fn no_room(tag: &str) -> Mistake {
    format!("there is no room for the tag {tag:?}, as AWS allows {MAX_TAGS}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: Rules =
        Rules { is_reserved: |key| key == "own", allows: |c| c != '&', alphabet: "no ampersands" };

    fn of_claim(list: &str, labels: &[(&str, &str)], stronger: &Tags) -> Chosen {
        let mut claim = Claim::default();
        claim.untrusted_labels = labels.iter().map(|&(key, it)| (key.into(), it.into())).collect();
        Listed::new(&[list.into()], &[]).of_claim(&claim, stronger, &RULES)
    }

    #[test]
    fn a_value_is_data_and_the_first_key_for_a_tag_wins() {
        let labels = [("a", "{{ .PVName }}"), ("old", "1"), ("new", ""), ("unlisted", "x")];
        let chosen = of_claim(" a = A ,absent=B,new=B,old=B,", &labels, &Tags::new());
        assert_eq!(chosen.tags, Tags::from_iter([("A", "{{ .PVName }}"), ("B", "")]));
        assert!(chosen.dropped.is_empty());
    }

    #[test]
    fn what_cannot_be_set_is_left_out_and_says_why() {
        let (long, stronger) = ("é".repeat(257), "taken=x".parse().unwrap());
        for (key, value, cause) in [
            ("taken", "y", "cannot replace"),
            ("a", &long, "over 256"),
            ("a", "x&y", "no ampersands"),
            ("a", "x\n", "unprintable"),
        ] {
            let chosen = of_claim("taken,a,good", &[(key, value), ("good", "1")], &stronger);
            assert_eq!(chosen.tags, "good=1".parse().unwrap());
            assert!(matches!(&chosen.dropped[..], [it] if it.contains(cause)), "{chosen:?}");
        }
    }

    #[test]
    fn room_goes_by_the_order_of_the_list() {
        let mut stronger: Tags = (0..49).map(|n| (n.to_string(), "")).collect();
        stronger.insert("aws:backup", "");
        let chosen = of_claim("z,a", &[("a", "1"), ("z", "2")], &stronger);
        assert_eq!(chosen.tags, "z=2".parse().unwrap());
        assert!(chosen.dropped[0].contains("no room for the tag \"a\""));
    }

    #[test]
    fn a_list_with_a_pattern_or_a_reserved_tag_is_refused() {
        let check = |list: &str| Listed::new(&[], &[list.into()]).check(&RULES);
        assert_eq!(check("app.kubernetes.io/name,kubernetes.io/description=About"), Ok(()));
        for list in
            ["team*", "=a", "a=", "a/b/c", "own", "a=aws:b", "a=CSIVolumeName", "kubernetes.io/a"]
        {
            let problem = check(list).expect_err(list).to_string();
            assert!(problem.starts_with("--tags-from-annotations: "), "{problem}");
        }
    }
}
