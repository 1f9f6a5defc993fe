//! Tag calls that many volumes share.

use std::time::Duration;

use aws_tagging::TagChange;
use provisioner_lib::{
    aws,
    cloud::{self, Batcher, BatcherOptions},
};

use super::{Api, Ec2Flags};

/// Volumes come only as fast as their PVs are read and written, with gaps on a busy API server.
const IDLE: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(20);

/// A change, and who made the volumes. IAM refuses a whole call for one volume, and the stock policy
/// covers those of the CSI driver but not those of the in-tree one.
type Batch = (TagChange, String);
pub type Tagger = Batcher<Batch, String, (), aws::Error>;

pub fn tagger(api: Api, flags: &Ec2Flags, metrics: &cloud::Metrics) -> Tagger {
    let options = BatcherOptions::new(flags.tag_batch_size).workers(flags.tag_workers.get());
    let options = options.idle(IDLE).max_wait(MAX_WAIT).metrics(metrics, "tags");
    Batcher::new(options, move |(change, _): Batch, ids: Vec<String>| {
        let api = api.clone();
        async move { api.change_tags(&change, &ids).await.map_err(|error| error.blame(&ids)) }
    })
}
