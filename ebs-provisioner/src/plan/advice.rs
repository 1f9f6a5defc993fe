//! What a user can do when EC2 will not make a volume.

use provisioner_lib::{
    Error,
    aws::{self, Class},
};

use crate::model::{Order, Volume, tags::CLUSTER_NAME};

/// EC2 speaks of its own fields. These are words of its errors, each with what to change; the
/// first that matches wins.
const REMEDIES: [(&[&str], &str); 10] = [
    (&["initializationrate"], "change the parameter volumeInitializationRate"),
    (&["multiattach", "multi-attach"], "ReadWriteMany needs the parameter type: io2"),
    (&["throughput"], "change or remove the parameter throughput, or raise iops"),
    (
        &["iops of", "iops is too low"],
        "change the parameter iops or iopsPerGB, or set allowAutoIOPSPerGBIncrease to have a low value raised",
    ),
    (&["iops"], "set the parameter iops or iopsPerGB to suit the parameter type"),
    (&["kms"], "change the parameter kmsKeyId"),
    (&["gib", "size"], "change the claim's resources.requests.storage, or the parameter type"),
    (&["volumetype", "volume type"], "change the parameter type, to gp3 or io2 for example"),
    (
        &["zone", "outpost"],
        "check the class's allowedTopologies and the nodes' labels against the region",
    ),
    (&["tag"], "change the tagSpecification parameters or --extra-tags"),
];

pub const EMPTY_ZONE: &str =
    "Add a node there or, if its group scales from zero, set --allow-empty-zones";

/// A failed create, in AWS's words and then in those of the class.
pub fn refusal(error: aws::Error, order: &Order) -> Error {
    let words = format!("{} {}", error.code().unwrap_or_default(), error.message()).to_lowercase();
    let remedy = match error.class() {
        Class::Invalid => {
            let matching =
                REMEDIES.iter().find(|(clues, _)| clues.iter().any(|it| words.contains(it)));
            let remedy = matching.map_or("check the class's parameters", |(_, remedy)| remedy);
            Some(format!("Asked for {} GiB of {}: {remedy}", order.gib, order.volume_type))
        }
        Class::Quota => {
            Some("Delete volumes, or have the EBS quota raised in Service Quotas".into())
        }
        Class::Denied if error.code() == Some("UnauthorizedOperation") => {
            let cluster = match order.tags.get(CLUSTER_NAME) {
                Some(id) => format!("that name must be {id:?}, as --k8s-tag-cluster-id has it"),
                None => "set --k8s-tag-cluster-id to that name, as the EKS add-on does".into(),
            };
            Some(format!(
                "If the IAM policy goes by the cluster's name, {cluster}. Otherwise allow ec2:{} and ec2:CreateTags in it",
                error.action()
            ))
        }
        _ => None,
    };
    let error = error.into_backend_error();
    let Some(remedy) = remedy else { return error };
    Error::new(error.kind(), format!("{}. {remedy}", error.to_string().trim_end_matches('.')))
}

/// EC2 accepts a create whose key it cannot use, and then drops the volume without a word.
pub fn vanished(volume: &Volume, order: &Order) -> String {
    let id = &volume.id;
    if !volume.encrypted && !order.is_encrypted() {
        return format!(
            "{id} vanished while it was being created; CloudTrail shows who deleted it"
        );
    }
    let key = order.kms_key.as_ref().or(volume.kms_key.as_ref());
    format!(
        "{id} vanished while it was being created, which is what EC2 does when it cannot use the KMS \
         key ({}). Check that the key exists and is enabled, and that its policy and the provisioner's \
         allow kms:CreateGrant, kms:Decrypt and kms:GenerateDataKeyWithoutPlaintext",
        key.map_or("the account's default for EBS", String::as_str)
    )
}
