//! The calls that create, list and delete volumes.

use std::collections::HashMap;

use aws_sdk_ec2::{
    operation::create_volume::builders::CreateVolumeFluentBuilder,
    types::{self, Filter, ResourceType, VolumeType},
};
use provisioner_lib::{
    Clearance, Error, ProvisionRequest,
    aws::{self, ec2::*},
};

use super::api::{Answer, Api, Described, filter, tag_specification};
use crate::model::{Order, Origin, Place, Source, State, Volume, tags::VOLUME_NAME};

/// The most that EC2 gives in one page.
const MAX_PAGE: i32 = 500;

/// The volume types that the SDK knows.
pub const VOLUME_TYPES: &[&str] = VolumeType::values();

macro_rules! with_common_fields {
    ($request:expr, $wanted:ident) => {
        $request
            .size($wanted.gib)
            .volume_type($wanted.volume_type.as_str().into())
            .set_iops($wanted.iops)
            .set_throughput($wanted.throughput)
            .multi_attach_enabled($wanted.multi_attach)
            .tag_specifications(tag_specification(ResourceType::Volume, &$wanted.tags))
    };
}

impl Api {
    /// Words the call as the stock driver would, so that either can replay the other's token.
    pub async fn create(
        &self,
        wanted: &Order,
        origin: &Origin,
        token: &str,
        request: &ProvisionRequest,
    ) -> Result<Answer<Volume>, Error> {
        let check = || request.confirm();
        match origin {
            Origin::Place(place) => {
                let send = || self.creation(wanted, place).client_token(token).send();
                let reply = self.account.call_checked(CREATE_VOLUME, check, send).await?;
                Ok(reply.map(Volume::from).into())
            }
            Origin::CopyOf(source) => {
                let (encrypted, key) = wanted.encryption_of_copy(source);
                let send = || {
                    with_common_fields!(self.client.copy_volumes(), wanted)
                        .client_token(token)
                        .source_volume_id(&source.id)
                        .set_encrypted(encrypted)
                        .set_kms_key_id(key.clone())
                        .send()
                };
                let reply = self.account.call_checked(COPY_VOLUMES, check, send).await?;
                let copy = reply.map(|reply| reply.volumes.unwrap_or_default().pop());
                let nameless = || types::Volume::builder().build();
                Ok(copy.map(|copy| Volume::from(copy.unwrap_or_else(nameless))).into())
            }
        }
    }

    pub(super) fn creation(&self, wanted: &Order, place: &Place) -> CreateVolumeFluentBuilder {
        let snapshot = match &wanted.source {
            Source::Snapshot(id) => Some(id),
            _ => None,
        };
        with_common_fields!(self.client.create_volume(), wanted)
            .set_availability_zone(place.zone.clone())
            .set_availability_zone_id(place.zone_id.clone())
            .set_outpost_arn(place.outpost_arn.clone())
            .set_encrypted(wanted.encryption_of_new())
            .set_kms_key_id(wanted.kms_key.clone())
            .set_snapshot_id(snapshot.cloned())
            // One class serves blank volumes too, and EC2 takes a rate only for restores.
            .set_volume_initialization_rate(snapshot.and(wanted.initialization_rate))
    }

    pub async fn delete(&self, clearance: &Clearance) -> Result<Answer, Error> {
        let send = || self.client.delete_volume().volume_id(clearance.storage_id()).send();
        Ok(self
            .account
            .call_checked(DELETE_VOLUME, || clearance.confirm(), send)
            .await?
            .map(drop)
            .into())
    }

    pub async fn zones(&self) -> Result<Vec<String>, aws::Error> {
        let send = || self.client.describe_availability_zones().send();
        let reply = self.account.call(DESCRIBE_AVAILABILITY_ZONES, send).await?;
        Ok(reply
            .availability_zones
            .into_iter()
            .flatten()
            .filter_map(|zone| zone.zone_name)
            .collect())
    }

    pub(super) async fn volumes_by_name(self, names: Vec<String>) -> Described<Vec<Volume>> {
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        let by_name = filter(&format!("tag:{VOLUME_NAME}"), &names);
        for volume in self.volumes(by_name, Some(MAX_PAGE)).await? {
            let name = volume.tags.get(VOLUME_NAME).unwrap_or_default().to_owned();
            found.entry(name).or_default().push(volume);
        }
        Ok(found)
    }

    /// Goes by a filter, because in a list of ids one that is missing fails the whole call.
    pub(super) async fn volumes_by_id(self, ids: Vec<String>) -> Described<Volume> {
        let volumes = self.volumes(filter("volume-id", &ids), None).await?;
        Ok(volumes.into_iter().map(|volume| (volume.id.clone(), volume)).collect())
    }

    pub async fn volume(&self, id: &str) -> Result<Option<Volume>, aws::Error> {
        Ok(self.volumes(filter("volume-id", &[id]), None).await?.pop())
    }

    /// The account's volumes that have any of these tags.
    pub async fn volumes_tagged(&self, keys: &[&str]) -> Result<Vec<Volume>, aws::Error> {
        self.volumes(filter("tag-key", keys), Some(MAX_PAGE)).await
    }

    /// Leaves out those that are gone.
    async fn volumes(
        &self,
        filter: Filter,
        page_size: Option<i32>,
    ) -> Result<Vec<Volume>, aws::Error> {
        let request = self.client.describe_volumes().filters(filter).set_max_results(page_size);
        let send = |token| request.clone().set_next_token(token).send();
        let all = self.account.call_paged(DESCRIBE_VOLUMES, send, |it| (it.volumes, it.next_token));
        Ok(all.await?.into_iter().map(Volume::from).filter(|it| it.state != State::Gone).collect())
    }
}
