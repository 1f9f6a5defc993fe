//! Identities: who a key belongs to, and the services that hand out temporary ones.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::{
    Action, DEFAULT_ACCOUNT, Params,
    gateway::Inbound,
    wire::{REQUEST_ID, Result, Xml, ensure, refuse},
    world::World,
};

/// Signatures are not checked, so one secret serves every key.
pub(crate) const SECRET_KEY: &str = "simulated";
const NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";

#[derive(Clone)]
pub(crate) struct Caller {
    pub account: String,
    pub arn: String,
    pub expires_at: Duration,
}

impl Caller {
    fn user(account: &str) -> Option<Self> {
        is_account_id(account).then(|| Self {
            account: account.to_owned(),
            arn: format!("arn:aws:iam::{account}:user/simulated"),
            expires_at: Duration::MAX,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Session {
    pub caller: Caller,
    access_key: String,
    token: String,
    /// In real time, since the client compares it with its own clock.
    expiration: Timestamp,
}

pub(crate) fn is_account_id(id: &str) -> bool {
    id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_digit())
}

/// An account's permanent key.
pub(crate) fn access_key(account: &str) -> String {
    format!("SIMULATE{account}")
}

/// Who is calling, if the credentials are any that we know. Two actions need none.
pub(crate) fn identify(inbound: &Inbound, world: &World) -> Option<Caller> {
    match inbound.action {
        Action::ContainerCredentials => Caller::user(inbound.params.get("Account")?),
        Action::AssumeRoleWithWebIdentity => {
            Caller::user(role(&inbound.params).map_or(DEFAULT_ACCOUNT, |(account, _)| account))
        }
        _ => {
            let key = inbound.access_key.as_ref()?;
            match world.sessions.get(key) {
                Some(session) => (inbound.session_token.as_ref() == Some(&session.token))
                    .then(|| session.caller.clone()),
                None => Caller::user(key.strip_prefix(&access_key(""))?),
            }
        }
    }
}

pub(crate) fn handle(
    action: Action,
    params: &Params,
    caller: &Caller,
    world: &mut World,
) -> Result<String> {
    match action {
        Action::GetCallerIdentity => Ok(response(action, |xml| {
            xml.text("Account", &caller.account)
                .text("Arn", &caller.arn)
                .text("UserId", "SIMULATED");
        })),
        Action::AssumeRole => assume_role(action, params, world),
        Action::AssumeRoleWithWebIdentity => {
            let token = params.get("WebIdentityToken").unwrap_or_default();
            ensure!(
                token.len() >= 4,
                "ValidationError",
                "WebIdentityToken must have at least 4 characters."
            );
            assume_role(action, params, world)
        }
        _ => refuse!(
            "InvalidAction",
            "Could not find operation {}",
            params.get("Action").unwrap_or_default()
        ),
    }
}

pub(crate) fn container_credentials(caller: &Caller, world: &mut World) -> String {
    let session =
        issue(&caller.account, "pod-identity/pod", world.config.timing.credentials, world);
    json!({
        "AccessKeyId": session.access_key,
        "SecretAccessKey": SECRET_KEY,
        "Token": session.token,
        "AccountId": caller.account,
        "Expiration": session.expiration,
    })
    .to_string()
}

fn assume_role(action: Action, params: &Params, world: &mut World) -> Result<String> {
    let Some((account, role)) = role(params) else {
        refuse!("ValidationError", "{} is invalid", params.get("RoleArn").unwrap_or("RoleArn"));
    };
    let name = params.get("RoleSessionName").unwrap_or_default();
    ensure!(
        (2..=64).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+=,.@-".contains(c)),
        "ValidationError",
        "RoleSessionName '{name}' must be 2 to 64 letters, digits or _+=,.@-"
    );
    let lifetime = match params.number("DurationSeconds", "ValidationError")? {
        None => world.config.timing.credentials,
        Some(seconds @ 900..=43_200) => Duration::from_secs(seconds),
        Some(_) => refuse!("ValidationError", "DurationSeconds must be from 900 to 43200."),
    };
    let session = issue(account, &format!("{role}/{name}"), lifetime, world);
    Ok(response(action, |xml| {
        xml.element("Credentials", |xml| {
            xml.text("AccessKeyId", &session.access_key)
                .text("SecretAccessKey", SECRET_KEY)
                .text("SessionToken", &session.token)
                .text("Expiration", session.expiration);
        });
        xml.element("AssumedRoleUser", |xml| {
            xml.text("Arn", &session.caller.arn).text("AssumedRoleId", format!("SIMULATED:{name}"));
        });
    }))
}

/// The account and name in the call's role ARN.
fn role(params: &Params) -> Option<(&str, &str)> {
    let arn = params.get("RoleArn")?.strip_prefix("arn:aws:iam::")?;
    let (account, path) = arn.split_once(":role/")?;
    let name = path.rsplit('/').next()?;
    (is_account_id(account) && !name.is_empty()).then_some((account, name))
}

fn issue(account: &str, role_and_name: &str, lifetime: Duration, world: &mut World) -> Session {
    let serial = world.sessions.len();
    let session = Session {
        caller: Caller {
            account: account.to_owned(),
            arn: format!("arn:aws:sts::{account}:assumed-role/{role_and_name}"),
            expires_at: world.clock.now().saturating_add(lifetime),
        },
        access_key: format!("SESSION{serial:013}"),
        token: format!("token-{serial}"),
        expiration: Timestamp::now()
            .checked_add(world.clock.real(lifetime))
            .unwrap_or(Timestamp::MAX),
    };
    world.sessions.insert(session.access_key.clone(), session.clone());
    session
}

fn response(action: Action, result: impl FnOnce(&mut Xml)) -> String {
    Xml::document(&format!("{action:?}Response"), Some(NAMESPACE), |xml| {
        xml.element(&format!("{action:?}Result"), result);
        xml.element("ResponseMetadata", |xml| {
            xml.text("RequestId", REQUEST_ID);
        });
    })
}
