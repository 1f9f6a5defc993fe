//! One account's EC2: the calls that we make, and the waiters that share its describes.

use std::{collections::HashMap, time::Duration};

use provisioner_lib::{
    aws::{self, Account},
    cloud::{self, Waiter, WaiterOptions},
};

use super::{
    Api, Ec2Flags, attaching,
    tagger::{Tagger, tagger},
};
use crate::model::{Devices, Modification, State, Volume, tags};

/// Most volumes are ready by then, and an earlier look would put off the one that finds them so.
const FIRST_LOOK: Duration = Duration::from_millis(1750);

pub struct Ec2 {
    pub api: Api,
    /// Every volume that is tagged with a PV's name, bar those that are gone.
    pub by_name: Waiter<String, Vec<Volume>, aws::Error>,
    pub by_id: Waiter<String, Volume, aws::Error>,
    /// The latest of each volume that has had one.
    pub modifications: Waiter<String, Modification, aws::Error>,
    pub tagger: Tagger,
    /// How long after its creation, attach or detach a volume is first worth describing.
    pub first_look: Duration,
    pub poll_interval: Duration,
    pub attachment_timeout: Duration,
    pub lookups: attaching::Lookups,
    pub devices: Devices,
}

impl Ec2 {
    pub fn new(account: Account, flags: &Ec2Flags, metrics: &cloud::Metrics) -> Self {
        let api = Api::new(account, flags.ec2_endpoint.as_deref());
        let options = |name| {
            WaiterOptions::new(flags.poll_interval)
                .batch_size(flags.poll_batch_size)
                .metrics(metrics, name)
        };
        let (names, ids) = (api.clone(), api.clone());
        let changes = api.clone();
        Self {
            lookups: attaching::Lookups::new(&api, options),
            devices: Devices::default(),
            poll_interval: flags.poll_interval,
            attachment_timeout: flags.attachment_timeout,
            tagger: tagger(api.clone(), flags, metrics),
            api,
            modifications: Waiter::batched(options("modifications"), move |batch| {
                let api = changes.clone();
                async move { Ok(api.latest_modifications(&batch).await?) }
            }),
            by_name: Waiter::batched(options("volumes_by_name"), move |batch| {
                let api = names.clone();
                async move { Ok(by_name(&api, batch).await?) }
            }),
            by_id: Waiter::batched(options("volumes_by_id"), move |batch| {
                let api = ids.clone();
                async move { Ok(by_id(&api, batch).await?) }
            }),
            first_look: FIRST_LOOK.min(flags.poll_interval.saturating_mul(2)),
        }
    }
}

async fn by_name(
    api: &Api,
    names: Vec<String>,
) -> Result<HashMap<String, Vec<Volume>>, aws::Error> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for volume in api.describe_volumes(&format!("tag:{}", tags::VOLUME_NAME), &names).await? {
        let name = volume.tags.get(tags::VOLUME_NAME).unwrap_or_default().to_owned();
        if volume.state != State::Gone {
            found.entry(name).or_default().push(volume);
        }
    }
    Ok(found)
}

async fn by_id(api: &Api, ids: Vec<String>) -> Result<HashMap<String, Volume>, aws::Error> {
    let volumes = api.describe_volumes("volume-id", &ids).await?.into_iter();
    let existing = volumes.filter(|volume| volume.state != State::Gone);
    Ok(existing.map(|volume| (volume.id.clone(), volume)).collect())
}
