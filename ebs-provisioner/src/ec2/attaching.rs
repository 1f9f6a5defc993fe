//! The calls and look-ups that only attaching needs.

use std::{collections::HashMap, sync::Arc};

use aws_sdk_ec2::types::{VolumeStatusItem, VolumeStatusName};
use parking_lot::Mutex;
use provisioner_lib::{
    Error, ProvisionedVolume,
    aws::{self, Class, ec2::*},
    cloud::{CallError, Waiter, WaiterOptions},
};

use super::api::{Answer, Api, Described};
use crate::model::Instance;

/// The most types that DescribeInstanceTypes takes.
const MAX_INSTANCE_TYPES: usize = 100;

pub struct Lookups {
    api: Api,
    /// By zone, since in a zone's outage a describe fails unless all its ids are of other zones.
    instances: Mutex<HashMap<String, Waiter<String, Instance, aws::Error>>>,
    instance_options: WaiterOptions,
    /// Whether a volume has all its blocks.
    pub initialized: Waiter<String, bool, aws::Error>,
    cards: Waiter<String, i32, aws::Error>,
    known_cards: Mutex<HashMap<String, i32>>,
}

impl Lookups {
    pub(super) fn new(api: &Api, options: impl Fn(&'static str) -> WaiterOptions) -> Self {
        let few_types = options("instance_types").batch_size(MAX_INSTANCE_TYPES).patience(1);
        Self {
            api: api.clone(),
            instances: Mutex::default(),
            instance_options: options("instances"),
            initialized: api.waiter(options("volume_statuses"), Api::describe_statuses),
            cards: api.waiter(few_types, Api::describe_cards),
            known_cards: Mutex::default(),
        }
    }

    /// `None` if it is terminated or unknown. It shares a describe only with others of its zone.
    pub async fn instance(
        &self,
        id: &str,
        zone: Option<&str>,
    ) -> Result<Option<Arc<Instance>>, CallError<aws::Error>> {
        let options = self.instance_options.clone();
        let waiter = match zone {
            Some(zone) => (self.instances.lock().entry(zone.into()))
                .or_insert_with(|| self.api.waiter(options, Api::describe_instances))
                .clone(),
            None => self.api.waiter(options, Api::describe_instances),
        };
        waiter.get(id.into()).await
    }

    /// How many EBS cards a type has. Every type has one, and older IAM policies cannot ask.
    pub async fn cards(&self, instance_type: &str) -> i32 {
        if let Some(cards) = self.known_cards.lock().get(instance_type) {
            return *cards;
        }
        let cards = match self.cards.get(instance_type.into()).await {
            Ok(cards) => cards.map_or(1, |cards| *cards),
            Err(error) => {
                tracing::warn!(instance_type, %error, "using only the first EBS card");
                if error.cause().is_none_or(|cause| cause.code() != Some("UnauthorizedOperation")) {
                    return 1;
                }
                1
            }
        };
        self.known_cards.lock().insert(instance_type.into(), cards);
        cards
    }
}

impl Api {
    pub async fn attach(
        &self,
        volume_id: &str,
        instance_id: &str,
        device: &str,
        card: Option<i32>,
        pv: &ProvisionedVolume,
    ) -> Result<Answer, Error> {
        let send = || {
            let request = self.client.attach_volume().volume_id(volume_id).instance_id(instance_id);
            request.device(device).set_ebs_card_index(card).send()
        };
        Ok(self.account.call_checked(ATTACH_VOLUME, || pv.confirm(), send).await?.map(drop).into())
    }

    /// Never by force, which loses what the instance has not yet written.
    pub async fn detach(
        &self,
        volume_id: &str,
        instance_id: &str,
        pv: &ProvisionedVolume,
    ) -> Result<Answer, Error> {
        let send =
            || self.client.detach_volume().volume_id(volume_id).instance_id(instance_id).send();
        Ok(self.account.call_checked(DETACH_VOLUME, || pv.confirm(), send).await?.map(drop).into())
    }

    /// Goes by ids, as a describe with only a filter fails in any zone's outage.
    async fn describe_instances(self, ids: Vec<String>) -> Described<Instance> {
        let request = self.client.describe_instances().set_instance_ids(Some(ids.clone()));
        let send = |token| request.clone().set_next_token(token).send();
        let groups = self
            .account
            .call_paged(DESCRIBE_INSTANCES, send, |it| (it.reservations, it.next_token));
        let is_unknown = |error: &aws::Error| {
            error.class() == Class::NotFound || error.code() == Some("InvalidInstanceID.Malformed")
        };
        let groups = match groups.await {
            Err(error) if is_unknown(&error) && ids.len() == 1 => Vec::new(),
            groups => groups.map_err(|error| error.blame(&ids))?,
        };
        let all = groups.into_iter().flat_map(|group| group.instances.unwrap_or_default());
        let living = all.map(Instance::from).filter(|it| !it.is_terminated);
        Ok(living.map(|it| (it.id.clone(), it)).collect())
    }

    /// Goes by ids, as this action has no filter for them.
    async fn describe_statuses(self, ids: Vec<String>) -> Described<bool> {
        let request = self.client.describe_volume_status().set_volume_ids(Some(ids.clone()));
        let send = |token| request.clone().set_next_token(token).send();
        let all = self
            .account
            .call_paged(DESCRIBE_VOLUME_STATUS, send, |it| (it.volume_statuses, it.next_token));
        let all = all.await.map_err(|it| it.blame(&ids))?;
        let is_initialized = |item: &VolumeStatusItem| {
            let mut checks = item.volume_status()?.details.as_ref()?.iter();
            let state = checks.find(|it| it.name == Some(VolumeStatusName::InitializationState));
            let is_done = state.and_then(|it| it.status()) != Some("initializing");
            Some((item.volume_id.clone()?, is_done))
        };
        Ok(all.iter().filter_map(is_initialized).collect())
    }

    async fn describe_cards(self, types: Vec<String>) -> Described<i32> {
        let types = types.iter().map(|name| name.as_str().into()).collect();
        let request = self.client.describe_instance_types().set_instance_types(Some(types));
        let send = |token| request.clone().set_next_token(token).send();
        let all = self
            .account
            .call_paged(DESCRIBE_INSTANCE_TYPES, send, |it| (it.instance_types, it.next_token));
        Ok(all
            .await?
            .iter()
            .filter_map(|it| {
                Some((it.instance_type()?.to_string(), it.ebs_info()?.maximum_ebs_cards?))
            })
            .collect())
    }
}
