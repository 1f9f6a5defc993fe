//! What follows from the options: the roles, their Leases and the permissions they need.

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Event, Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSINode, StorageClass, VolumeAttachment},
};

use super::identity::Identity;
use crate::{
    Capabilities, Options, Role,
    cluster::Permission,
    election::{Settings, go_library_lease_name, sidecar_lease_name},
    text,
};

/// The roles to run, in the order in which their Leases are taken.
pub fn roles(
    options: &Options,
    able: &Capabilities,
    identity: &Identity,
) -> Result<Vec<Role>, String> {
    let mut roles = options.controllers.clone();
    if let Some(role) = roles.iter().find(|role| !able.supports(**role)) {
        return Err(format!("--controllers: this provisioner cannot {role} volumes"));
    }
    if roles.is_empty() {
        // Under another name than its driver's it runs beside a controller that does the rest.
        let is_wanted =
            |role: &Role| *role == Role::Provision || identity.name == identity.driver();
        roles.extend(
            [Role::Provision, Role::Attach, Role::Resize]
                .into_iter()
                .filter(|role| able.supports(*role))
                .filter(is_wanted),
        );
    }
    roles.sort();
    roles.dedup();
    Ok(roles)
}

pub fn lease_name(role: Role, options: &Options, identity: &Identity) -> Result<String, String> {
    let name = match (role, &options.leader_election_lease_name) {
        (Role::Provision, Some(name)) => name.clone(),
        (Role::Provision, None) if identity.csi_driver.is_some() => {
            sidecar_lease_name(&identity.name)
        }
        (Role::Provision, None) => go_library_lease_name(&identity.name),
        (Role::Attach, _) => {
            format!("external-attacher-leader-{}", sidecar_lease_name(identity.driver()))
                .to_lowercase()
        }
        (Role::Resize, _) => {
            format!("external-resizer-{}", sidecar_lease_name(identity.driver())).to_lowercase()
        }
    };
    if !text::is_dns_subdomain(&name) {
        return Err(format!(
            "{name:?} cannot name a Lease; give another as --leader-election-lease-name"
        ));
    }
    Ok(name)
}

/// Covers what every volume needs. Secrets, snapshots and attribute classes are needed only by the
/// claims that use them, and those get the refusal as an event.
pub fn permissions(
    roles: &[Role],
    able: &Capabilities,
    journal_namespace: &str,
    leases: &[Settings],
) -> Vec<Permission> {
    const READ: &[&str] = &["get", "list", "watch"];
    let mut needed = Vec::new();
    needed.extend(Permission::on::<PersistentVolume>(&["get", "list", "watch", "patch"]));
    needed.extend(Permission::on::<PersistentVolumeClaim>(READ));
    needed.extend(Permission::on::<StorageClass>(READ));
    needed.extend(Permission::on::<Node>(READ));
    needed.extend(Permission::on::<VolumeAttachment>(&["list", "watch"]));
    needed.extend(Permission::on::<Event>(&["create", "patch"]));
    if able.needs_csi_nodes(roles) {
        needed.extend(Permission::on::<CSINode>(&["list", "watch"]));
    }
    for role in roles {
        match role {
            Role::Provision => {
                needed.extend(Permission::on::<PersistentVolume>(&["create", "delete"]));
                needed.extend(Permission::on::<PersistentVolumeClaim>(&["patch"]));
                let journal = Permission::on::<ConfigMap>(&[
                    "get", "list", "watch", "create", "update", "delete",
                ]);
                needed.extend(journal.map(|permission| permission.within(journal_namespace)));
            }
            Role::Attach => {
                needed.extend(Permission::on::<VolumeAttachment>(&["get", "patch"]));
                needed.extend(
                    Permission::on::<VolumeAttachment>(&["patch"]).map(Permission::on_status),
                );
            }
            Role::Resize => needed.extend(
                Permission::on::<PersistentVolumeClaim>(&["patch"]).map(Permission::on_status),
            ),
        }
    }
    for lease in leases {
        let own = Permission::on::<Lease>(&["get", "update"])
            .map(|permission| permission.named(&lease.name));
        needed.extend(
            own.chain(Permission::on::<Lease>(&["create"]))
                .map(|permission| permission.within(&lease.namespace)),
        );
    }
    needed
}
