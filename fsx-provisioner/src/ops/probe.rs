//! Showing that an account lets us work, without changing anything in it.

use std::collections::BTreeSet;

use provisioner_lib::{
    aws::{self, Class},
    commands::Finding,
};

use crate::{
    fsx::{Api, Placed},
    model::Order,
    plan::Network,
};

pub async fn account(api: &Api) -> Vec<Finding> {
    let identity = api.account.probe_identity().await;
    if matches!(identity, Finding::Fault(_)) {
        return vec![identity];
    }
    let describe = match api.peek().await {
        Ok(()) => Finding::Sound("DescribeFileSystems is allowed".into()),
        Err(error) => Finding::Fault(error.to_string()),
    };
    let rest = "FSx has no dry run, so the calls that create, change and delete were not tried";
    vec![identity, describe, Finding::Doubt(rest.into())]
}

pub async fn class(api: &Api, order: &Order, network: &Network) -> Vec<Finding> {
    let (mut findings, mut vpcs) = (Vec::new(), BTreeSet::new());
    let mut note =
        |id: &str, wanted_zone: Option<&str>, found: Result<Option<Placed>, aws::Error>| {
            findings.push(match found {
                Ok(Some(Placed { vpc, zone })) => {
                    vpcs.insert(vpc.clone());
                    match wanted_zone.filter(|wanted| zone.iter().all(|it| it != wanted)) {
                        Some(wanted) => Finding::Fault(format!(
                            "{id} is given for {wanted}, and is in {}",
                            zone.join(", ")
                        )),
                        None => Finding::Sound(format!("{id} is in {vpc}")),
                    }
                }
                // The stock policy allows neither describe.
                Err(error) if error.class() != Class::NotFound => {
                    Finding::Doubt(format!("cannot look at {id}: {error}"))
                }
                Ok(None) | Err(_) => {
                    Finding::Fault(format!("{id} does not exist in this account and region"))
                }
            })
        };
    for (id, zone) in network.subnets() {
        note(id, zone, api.subnet(id).await);
    }
    for id in &order.security_groups {
        note(id, None, api.security_group(id).await);
    }
    if vpcs.len() > 1 && !order.security_groups.is_empty() {
        findings.push(Finding::Doubt("these are in several VPCs, and a group works only in its own, or one that it is shared with".into()));
    }
    if order.has_links {
        findings.push(match api.peek_at_links().await {
            Ok(()) => Finding::Sound("DescribeDataRepositoryAssociations is allowed".into()),
            Err(error) => Finding::Fault(error.to_string()),
        });
    }
    if let Some(key) = &order.settings.kms_key {
        findings.push(api.account.probe_key(key).await);
    }
    findings
}
