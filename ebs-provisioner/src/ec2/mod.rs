//! One account's EC2: the calls that we make, and the waiters that share its describes.

mod attaching;
mod attachment;
mod calls;
mod changes;
mod modification;
mod volume;

use std::{collections::HashMap, time::Duration};

use provisioner_lib::{
    aws::{self, Account, Action, ec2::*},
    cloud::{self, Waiter, WaiterOptions},
};

use crate::{attach::Devices, flags::Ec2Flags, retag, tags};
pub use attachment::{Attachment, Instance, Phase};
pub use calls::{Api, Origin};
pub use changes::TagChange;
pub use modification::{Modification, Progress, Settings};
pub use volume::{State, Volume};

/// All that we call. Only the stock driver's newer IAM policies allow the tag calls.
pub const ACTIONS: &[Action] = &[
    ATTACH_VOLUME,
    COPY_VOLUMES,
    CREATE_TAGS,
    CREATE_VOLUME,
    DELETE_TAGS,
    DELETE_VOLUME,
    DESCRIBE_AVAILABILITY_ZONES,
    DESCRIBE_INSTANCES,
    DESCRIBE_INSTANCE_TYPES,
    DESCRIBE_VOLUMES,
    DESCRIBE_VOLUMES_MODIFICATIONS,
    DESCRIBE_VOLUME_STATUS,
    DETACH_VOLUME,
    MODIFY_VOLUME,
];

/// EC2's limit for one call.
pub const MAX_FILTER_VALUES: usize = 200;

/// Most volumes are ready by then, and an earlier look would put off the one that finds them so.
const FIRST_LOOK: Duration = Duration::from_millis(1750);

pub struct Ec2 {
    pub api: Api,
    /// Every volume that is tagged with a PV's name, bar those that are gone.
    pub by_name: Waiter<String, Vec<Volume>, aws::Error>,
    pub by_id: Waiter<String, Volume, aws::Error>,
    /// The latest of each volume that has had one.
    pub modifications: Waiter<String, Modification, aws::Error>,
    pub tagger: retag::Tagger,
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
            tagger: retag::tagger(api.clone(), flags, metrics),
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

/// Whether this has the form of an id. Anything else could fail every describe that it shared.
pub fn is_id(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|rest| {
        (1..=32).contains(&rest.len()) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

async fn by_name(
    api: &Api,
    names: Vec<String>,
) -> Result<HashMap<String, Vec<Volume>>, aws::Error> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for described in api.describe_volumes(&format!("tag:{}", tags::VOLUME_NAME), &names).await? {
        let tag = described.tags().iter().find(|tag| tag.key() == Some(tags::VOLUME_NAME));
        let name = tag.and_then(|tag| tag.value()).unwrap_or_default().to_owned();
        let volume = Volume::from(described);
        if volume.state != State::Gone {
            found.entry(name).or_default().push(volume);
        }
    }
    Ok(found)
}

async fn by_id(api: &Api, ids: Vec<String>) -> Result<HashMap<String, Volume>, aws::Error> {
    let volumes = api.describe_volumes("volume-id", &ids).await?.into_iter().map(Volume::from);
    let existing = volumes.filter(|volume| volume.state != State::Gone);
    Ok(existing.map(|volume| (volume.id.clone(), volume)).collect())
}
