//! The calls that change a volume's size, performance or tags.

use std::time::SystemTime;

use aws_sdk_ec2::{
    primitives::{DateTime, DateTimeFormat},
    types::Tag,
};
use aws_tagging::TagChange;
use provisioner_lib::{
    Error, ProvisionedVolume,
    aws::{self, ec2::*},
};

use super::api::{Answer, Api, Described, filter};
use crate::model::{Modification, Settings};

impl Api {
    pub async fn modify(
        &self,
        id: &str,
        settings: &Settings,
        pv: &ProvisionedVolume,
    ) -> Result<Answer, Error> {
        let send = || {
            self.client
                .modify_volume()
                .volume_id(id)
                .set_size(settings.gib)
                .set_volume_type(settings.volume_type.as_deref().map(Into::into))
                .set_iops(settings.iops)
                .set_throughput(settings.throughput)
                .send()
        };
        Ok(self.account.call_checked(MODIFY_VOLUME, || pv.confirm(), send).await?.map(drop).into())
    }

    /// Goes by a filter, because in a list of ids one that was never modified fails the whole call.
    pub(super) async fn latest_modifications(self, ids: Vec<String>) -> Described<Modification> {
        let request =
            self.client.describe_volumes_modifications().filters(filter("volume-id", &ids));
        let send = |token| request.clone().set_next_token(token).send();
        let all = self.account.call_paged(DESCRIBE_VOLUMES_MODIFICATIONS, send, |page| {
            (page.volumes_modifications, page.next_token)
        });
        let mut all = all.await?;
        all.sort_by_key(|modification| modification.start_time);
        Ok(all.into_iter().filter_map(|it| Some((it.volume_id.clone()?, it.into()))).collect())
    }

    pub async fn change_tags(&self, change: &TagChange, ids: &[String]) -> Result<(), aws::Error> {
        let (TagChange::Set(tags) | TagChange::Remove(tags)) = change;
        // DeleteTags without a list would remove every tag.
        if tags.is_empty() {
            return Ok(());
        }
        let tags = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
        let (ids, tags) = (Some(ids.to_vec()), Some(tags.collect()));
        match change {
            TagChange::Set(_) => {
                let request = self.client.create_tags().set_resources(ids).set_tags(tags);
                self.account.call(CREATE_TAGS, || request.clone().send()).await.map(drop)
            }
            TagChange::Remove(_) => {
                let request = self.client.delete_tags().set_resources(ids).set_tags(tags);
                self.account.call(DELETE_TAGS, || request.clone().send()).await.map(drop)
            }
        }
    }
}

/// The time that a refusal names for the next modification.
pub fn time_in(message: &str) -> Option<SystemTime> {
    let parse =
        |word: &str| DateTime::from_str(word.trim_end_matches('.'), DateTimeFormat::DateTime).ok();
    message.split_whitespace().find_map(parse)?.try_into().ok()
}
