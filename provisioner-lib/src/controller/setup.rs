//! The roles, and the permissions that all of them need.

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, Node, PersistentVolume, PersistentVolumeClaim},
    storage::v1::{StorageClass, VolumeAttachment},
};

use super::error::RunError;
use crate::{
    Capabilities, Options, Role,
    cluster::Permission,
    election::Settings,
    roles::{attach, provision, resize, snapshot},
    runtime::{Identity, Installed, RoleBuilder},
};

type Install = fn(RoleBuilder<'_>) -> Installed;

/// In the order in which their Leases are taken.
const ROLES: &[(Role, Install)] = &[
    (Role::Provision, provision::install),
    (Role::Attach, attach::install),
    (Role::Resize, resize::install),
    (Role::Snapshot, snapshot::install),
];

pub(crate) fn roles(
    options: &Options,
    able: &Capabilities,
    identity: &Identity,
) -> Result<Vec<(Role, Install)>, RunError> {
    let chosen = &options.controllers;
    if let Some(role) = chosen.iter().find(|role| !able.supports(**role)) {
        return Err(RunError::Options(format!(
            "--controllers: this provisioner cannot {role} volumes"
        )));
    }
    // Under another name than its driver's it runs beside a controller that does the rest.
    let is_usual = |role: Role| {
        able.supports(role) && (role == Role::Provision || identity.name == identity.driver())
    };
    let is_run =
        |role: Role| if chosen.is_empty() { is_usual(role) } else { chosen.contains(&role) };
    let is_central = |role: &Role| able.own_node.is_some() && is_run(*role);
    if let Some(role) = [Role::Attach, Role::Snapshot].into_iter().find(is_central) {
        return Err(RunError::Options(format!(
            "the {role} role cannot run on each node; leave it out with --controllers"
        )));
    }
    Ok(ROLES.iter().copied().filter(|(role, _)| is_run(*role)).collect())
}

/// What these roles do for this backend, as `/status` lists it.
pub(crate) fn operations(roles: &[(Role, Install)], able: &Capabilities) -> Vec<String> {
    let all = [
        (Role::Provision, "provision", true),
        (Role::Attach, "attach", true),
        (Role::Resize, "expand", able.expansion),
        (Role::Resize, "modify", able.modification),
        (Role::Snapshot, "snapshot", true),
    ];
    let is_run = |role: Role| roles.iter().any(|(other, _)| *other == role);
    all.into_iter().filter(|it| is_run(it.0) && it.2).map(|it| it.1.into()).collect()
}

pub(crate) fn permissions() -> Vec<Permission> {
    const READ: &[&str] = &["get", "list", "watch"];
    let mut needed = Vec::new();
    needed.extend(Permission::on::<PersistentVolume>(&["get", "list", "watch", "patch"]));
    needed.extend(Permission::on::<PersistentVolumeClaim>(READ));
    needed.extend(Permission::on::<StorageClass>(READ));
    needed.extend(Permission::on::<Node>(READ));
    needed.extend(Permission::on::<VolumeAttachment>(&["list", "watch"]));
    needed.extend(Permission::on::<Event>(&["create", "patch"]));
    needed
}

pub(crate) fn lease_permissions(lease: &Settings) -> impl Iterator<Item = Permission> {
    let own = Permission::on::<Lease>(&["get", "update"]).map(|it| it.named(&lease.name));
    own.chain(Permission::on::<Lease>(&["create"])).map(|it| it.within(&lease.namespace))
}
