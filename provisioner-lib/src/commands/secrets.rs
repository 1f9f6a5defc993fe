//! The provisioner secrets, each of which may lead to an account of its own.

use std::{collections::BTreeSet, fmt};

use k8s_openapi::{
    api::{
        core::v1::{PersistentVolume, SecretReference},
        storage::v1::StorageClass,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    Class, Error, Secret,
    cluster::{Cluster, Lean, annotation},
    journal::{Location, Record},
    keys,
    provisioner::{Intent, SecretUse},
    runtime::read_secret,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SecretName {
    namespace: String,
    name: String,
}

impl SecretName {
    fn new(namespace: Option<&str>, name: Option<&str>) -> Option<Self> {
        let name = name.filter(|name| !name.is_empty())?;
        Some(Self { namespace: namespace?.into(), name: name.into() })
    }

    fn of(reference: &SecretReference) -> Option<Self> {
        Self::new(reference.namespace.as_deref(), reference.name.as_deref())
    }

    pub(super) fn of_request(request: &Intent) -> Option<Self> {
        Self::of(request.csi.secrets.get(&SecretUse::Provisioner)?)
    }

    pub(super) async fn read(&self, cluster: &Cluster) -> Result<Secret, Error> {
        let Self { namespace, name } = self.clone();
        let reference = SecretReference { namespace: Some(namespace), name: Some(name) };
        let secret = read_secret(cluster, Some(&reference)).await.map_err(|it| it.message)?;
        Ok(secret.unwrap_or_default())
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Those that our classes name. Where a name depends on the claim, PVs and entries show it.
pub(super) async fn in_use(
    cluster: &Cluster,
    journal: &Location,
    is_ours: impl Fn(&str) -> bool,
) -> Result<BTreeSet<SecretName>, Error> {
    let mut names = BTreeSet::new();
    let of_class = |class: StorageClass| {
        let class = Some(Class::from(class)).filter(|class| is_ours(&class.provisioner))?;
        // With no claim and no valid PV name, a template gives nothing.
        let secret = class.secret(SecretUse::Provisioner, "?", &ObjectMeta::default());
        SecretName::of(&secret.ok()??)
    };
    cluster.list(None, None, |class| names.extend(of_class(class))).await?;
    let of_volume = |pv: Lean<PersistentVolume>| {
        let annotation = |key| annotation(&pv.metadata, key);
        annotation(keys::PROVISIONED_BY).filter(|name| is_ours(name))?;
        SecretName::new(
            annotation(keys::DELETION_SECRET_NAMESPACE),
            annotation(keys::DELETION_SECRET_NAME),
        )
    };
    cluster.list(None, None, |pv| names.extend(of_volume(pv))).await?;
    let of_entry = |(_, record)| match record? {
        Record::Open(entry) => SecretName::of_request(&entry.request),
        Record::Unresolved(entry) => SecretName::of_request(entry.request.as_ref()?),
    };
    names.extend(journal.read(cluster).await?.into_iter().filter_map(of_entry));
    Ok(names)
}
