//! The FSx classes, and the rules for links and Intelligent-Tiering.

use aws_simulator::{Account, Action, LinkLifecycle};
use serde_json::{Value, json};
use testbed::merged;

use crate::{records::handle, world::World};

pub const LINKED: &str = "linked";
const TIERING: &str = "INTELLIGENT_TIERING";
const LINKS: &str = "
- {fileSystemPath: /in, dataRepositoryPath: 's3://in'}
- {fileSystemPath: /out, dataRepositoryPath: 's3://out/${pv.name}'}";

pub fn parameters(class: &str, tags: &str) -> Value {
    let own = match class {
        LINKED => {
            json!({"deploymentType": "SCRATCH_2", "fileSystemTypeVersion": "2.15", "dataRepositoryAssociations": LINKS})
        }
        "tiered" => {
            json!({"deploymentType": "PERSISTENT_2", "storageType": TIERING, "throughputCapacity": "4000"})
        }
        _ => json!({}),
    };
    merged(json!({"subnetId": "subnet-0123456789abcdef0", "extraTags": tags}), own)
}

impl World {
    pub fn judge_lustre(&mut self, pvs: &[Value]) -> Vec<String> {
        let (accounts, mut violations) = (self.accounts(), Vec::new());
        let links = Vec::from_iter(accounts.iter().flat_map(Account::links));
        let calls =
            accounts.iter().map(|it| it.count(Action::CreateDataRepositoryAssociation).calls);
        self.add("calls for a link to S3", calls.sum());
        for fs in accounts.iter().flat_map(Account::file_systems_ever) {
            if fs.storage_type.as_deref() == Some(TIERING) {
                self.count("Intelligent-Tiering file systems");
                if fs.tag("CSIVolumeName").is_some() {
                    violations.push(format!("hazardous: {} would crash a stock controller", fs.id));
                }
            }
            let is_linked_pv = |pv: &Value| {
                handle(pv) == fs.id
                    && pv["spec"]["storageClassName"] == LINKED
                    && pv["status"]["phase"] == "Bound"
            };
            // A restore of etcd can bring back the PV of one that was rightly being deleted.
            let was_to_go = accounts.iter().any(|account| {
                let deletes = account.requests(Action::DeleteFileSystem);
                deletes.iter().any(|call| call.params.mentions(&fs.id))
            });
            if pvs.iter().any(is_linked_pv) && !was_to_go {
                self.count("PVs with links");
                let own = links.iter().filter(|link| link.file_system_id == fs.id);
                if !own.map(|link| link.lifecycle).eq([LinkLifecycle::Available; 2]) {
                    violations.push(format!("unlinked: {} lacks one of its two links", fs.id));
                }
            }
        }
        violations
    }
}
