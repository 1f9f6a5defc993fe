//! The flags about tags, and the tags that an operator's templates come to.

use clap::Args;
use provisioner_lib::{BooleanFlag, Capabilities, aws::Tags, parameters::Mistake};
use sha2::{Digest, Sha256};

use crate::{
    chosen::Chosen,
    claim::Listed,
    cluster,
    record::to_json,
    rules::Rules,
    template::{Names, VOLUME_FIELDS},
    user_tag::UserTag,
};

/// The flags about tags.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Tags", about = None, long_about = None)]
pub struct TagFlags {
    /// Tags for every new volume; values may be templates. Repeatable
    #[arg(long, value_name = "KEY=VALUE,...", alias = "extra-volume-tags")]
    pub extra_tags: Vec<Tags>,

    /// Labels of a claim that become tags of its volume, each under its own key or as TAG. Repeatable
    #[arg(long, value_name = "KEY[=TAG],...")]
    pub tags_from_labels: Vec<String>,

    /// The same for a claim's annotations
    #[arg(long, value_name = "KEY[=TAG],...")]
    pub tags_from_annotations: Vec<String>,

    /// Cluster id for tags such as Name, KubernetesCluster and kubernetes.io/cluster/ID
    #[arg(long, value_name = "ID")]
    pub k8s_tag_cluster_id: Option<String>,

    /// Leave out an invalid tag, with a Warning, instead of refusing the claim
    #[arg(long, boolean = false)]
    pub warn_on_invalid_tag: bool,

    /// Bring changes of --extra-tags, and of claims' listed labels and annotations, to existing
    /// volumes; needs leave to set and remove their tags
    #[arg(long, boolean = false)]
    pub sync_tags: bool,
}

impl TagFlags {
    /// `--extra-tags` as typed.
    pub fn extra_templates(&self) -> Tags {
        self.extra_tags.iter().flat_map(Tags::iter).collect()
    }

    /// What `--extra-tags` comes to for one volume.
    pub fn extra(&self, names: Names, rules: &Rules) -> Result<Chosen, Mistake> {
        self.render(self.extra_user_tags(), names, rules)
    }

    /// Fills in templates. Of two tags with one key, the later wins.
    pub fn render(
        &self,
        user_tags: impl IntoIterator<Item = UserTag>,
        names: Names,
        rules: &Rules,
    ) -> Result<Chosen, Mistake> {
        let mut chosen = Chosen::default();
        for tag in user_tags {
            match tag.value(names, rules).map_err(|problem| format!("{}: {problem}", tag.origin)) {
                Ok(value) => _ = chosen.tags.insert(tag.key, value),
                Err(problem) if self.warn_on_invalid_tag => {
                    chosen.dropped.push(problem);
                    chosen.withheld.push(tag.key);
                }
                Err(problem) => return Err(problem.into()),
            }
        }
        Ok(chosen)
    }

    /// Refuses flags that would fail every claim.
    pub fn check(&self, rules: &Rules) -> Result<(), Mistake> {
        for (key, value) in self.cluster_tags("").iter() {
            let checked = Tags::check_pair(key, value).map_err(Mistake::from);
            (checked.and_then(|()| rules.check_alphabet(key, value)))
                .map_err(|problem| format!("--k8s-tag-cluster-id: {problem}"))?;
        }
        for tag in self.extra_user_tags().filter(|_| !self.warn_on_invalid_tag) {
            tag.check(rules).map_err(|problem| format!("{}: {problem}", tag.origin))?;
        }
        self.listed().check(rules)
    }

    /// The keys that claims may fill in.
    pub fn listed(&self) -> Listed<'_> {
        Listed::new(&self.tags_from_labels, &self.tags_from_annotations)
    }

    /// The cluster's tags for a resource of this name.
    pub fn cluster_tags(&self, name: &str) -> Tags {
        self.cluster_id().map(|id| cluster::tags(id, name)).unwrap_or_default()
    }

    /// `--k8s-tag-cluster-id`, unless it is blank.
    pub fn cluster_id(&self) -> Option<&str> {
        self.k8s_tag_cluster_id.as_deref().map(str::trim).filter(|id| !id.is_empty())
    }

    /// What the framework must do for these flags.
    pub fn capabilities(&self) -> Capabilities {
        let able = self.listed().capabilities();
        if self.sync_tags { able.revision(self.revision()) } else { able }
    }

    /// The same for any order and grouping of `--extra-tags`.
    fn revision(&self) -> String {
        let settings = to_json(&self.extra_templates()) + &self.listed().describe().concat();
        hex::encode(&Sha256::digest(settings)[..8])
    }

    fn extra_user_tags(&self) -> impl Iterator<Item = UserTag> {
        self.extra_tags.iter().flat_map(Tags::iter).map(|(key, value)| UserTag {
            origin: "--extra-tags".into(),
            key: key.into(),
            template: value.into(),
            fields: VOLUME_FIELDS,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_that_breaks_an_operators_template_does_not_get_its_tag() {
        let flags = TagFlags {
            extra_tags: vec![r#"team={{ .PVCName | field "-" 1 }}"#.parse().unwrap()],
            tags_from_labels: vec!["team".into()],
            warn_on_invalid_tag: true,
            ..TagFlags::default()
        };
        let rules = Rules { is_reserved: |_| false, allows: |_| true, alphabet: "" };
        let names = Names { claim: "nodash", namespace: "shop", volume: "pvc-1" };
        let operators = flags.extra(names, &rules).unwrap();
        let mut claim = provisioner_lib::Claim::default();
        claim.untrusted_labels.insert("team".into(), "finance".into());
        let chosen = flags.listed().of_claim(&claim, &operators.taken(), &rules);
        assert!(operators.tags.is_empty() && chosen.tags.is_empty(), "{chosen:?}");
    }

    #[test]
    fn the_revision_is_stable_and_goes_by_the_tags_alone() {
        let of = |lists: &[&str], labels: &str| {
            let extra_tags = lists.iter().map(|list| list.parse().unwrap()).collect();
            TagFlags { extra_tags, tags_from_labels: vec![labels.into()], ..TagFlags::default() }
                .revision()
        };
        assert_eq!(of(&["a=1,b=2"], ""), "21f76dfbfe6dfe21");
        assert_eq!(of(&["b=2,a=0", " a = 1"], ","), "21f76dfbfe6dfe21");
        assert_ne!(of(&["a=1,b=3"], ""), "21f76dfbfe6dfe21");
        assert_ne!(of(&["a=1,b=2"], "team"), of(&["a=1,b=2"], "team=Team"));
    }
}
