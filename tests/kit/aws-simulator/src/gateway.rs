//! The path of every call: authenticate, log, throttle, authorize, inject faults, act.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::{
    Action, DEFAULT_ACCOUNT, Injection, Params, Request, Switch,
    action::Service,
    ec2,
    fault::Effect,
    fsx, kms,
    sts::{self, Caller},
    wire::{ApiError, Result},
    world::World,
};

/// A decoded request.
pub(crate) struct Inbound {
    pub service: Service,
    pub action: Action,
    pub params: Params,
    pub access_key: Option<String>,
    pub session_token: Option<String>,
    pub user_agent: Option<String>,
}

/// The reply's body or error, or `None` if the reply is lost.
pub(crate) async fn handle(inbound: Inbound, world: Arc<Mutex<World>>) -> Option<Result<String>> {
    // Admitting and acting share one lock, so whoever sees a call counted also sees its effect.
    let (admitted, outcome) = {
        let mut world = world.lock();
        let admitted = match admit(&inbound, &mut world) {
            Ok(admitted) => admitted,
            Err(refusal) => return Some(Err(refusal)),
        };
        let outcome = match &admitted.fault {
            Some((Effect::LoseRequest, _)) => return None,
            Some((Effect::HoldRequest, _)) => None,
            _ => Some(act(&inbound, &admitted, &mut world)),
        };
        (admitted, outcome)
    };
    let mut delay = world.lock().config.timing.latency;
    if ec2::is_scan(inbound.action, &inbound.params) {
        delay = delay.saturating_add(world.lock().account(&admitted.caller.account).ec2.scan_time);
    }
    match &admitted.fault {
        Some((Effect::LoseReply, _)) => return None,
        Some((Effect::HoldRequest | Effect::HoldReply, injection)) => injection.cleared().await,
        Some((Effect::DelayReply(more), _)) => delay = delay.saturating_add(*more),
        _ => {}
    }
    let outcome = outcome.unwrap_or_else(|| act(&inbound, &admitted, &mut world.lock()));
    if delay > Duration::ZERO {
        let delay = world.lock().clock.real(delay);
        tokio::time::sleep(delay).await;
    }
    Some(outcome)
}

struct Admitted {
    caller: Caller,
    log_position: usize,
    fault: Option<(Effect, Injection)>,
}

fn admit(inbound: &Inbound, world: &mut World) -> Result<Admitted> {
    let Inbound { service, action, ref params, .. } = *inbound;
    let caller = sts::identify(inbound, world);
    let throttled = throttled(service, world);
    let expired = expired(service, world);
    let unfiltered = ec2::is_unfiltered(action, params, &world.config);

    let account = world.account(caller.as_ref().map_or(DEFAULT_ACCOUNT, |caller| &caller.account));
    let now = account.now;
    let log_position = account.log.arrived(Request {
        action,
        params: params.clone(),
        at: now,
        access_key: inbound.access_key.clone(),
        user_agent: inbound.user_agent.clone(),
        error: None,
        faulted: false,
    });
    let refusal = match caller {
        None => unrecognized(service),
        Some(caller) if caller.expires_at <= now => expired,
        Some(_) if !account.buckets.admit(action, unfiltered, now) => throttled,
        Some(caller) if account.denied.contains(&action) => denied(service, action, &caller),
        Some(caller) => {
            let fault = account.faults.hit(action, params);
            account.log.requests[log_position].faulted = fault.is_some();
            return Ok(Admitted { caller, log_position, fault });
        }
    };
    account.log.failed(log_position, &refusal);
    Err(refusal)
}

fn act(inbound: &Inbound, admitted: &Admitted, world: &mut World) -> Result<String> {
    let Inbound { service, action, ref params, .. } = *inbound;
    let caller = &admitted.caller;
    let dispatch = |world: &mut World| match service {
        Service::Ec2 => ec2::handle(action, &mut world.call(&caller.account, params)),
        Service::Fsx => fsx::handle(action, &mut world.call(&caller.account, params)),
        Service::Kms => kms::handle(action, &world.call(&caller.account, params)),
        Service::Sts => sts::handle(action, params, caller, world),
        Service::Container => Ok(sts::container_credentials(caller, world)),
    };
    let outcome = match &admitted.fault {
        Some((Effect::Error(error), _)) => Err(error.clone()),
        Some((Effect::ErrorAfterActing(error), _)) => dispatch(world).and(Err(error.clone())),
        Some((Effect::Throttle, _)) => Err(throttled(service, world)),
        _ => dispatch(world),
    };
    outcome.inspect_err(|error| {
        world.account(&caller.account).log.failed(admitted.log_position, error)
    })
}

fn throttled(service: Service, world: &World) -> ApiError {
    match service {
        Service::Fsx if !world.config.is_on(Switch::FsxSaysRequestLimitExceeded) => {
            ApiError::new("ThrottlingException", "Rate exceeded")
        }
        Service::Ec2 | Service::Fsx => {
            ApiError::new("RequestLimitExceeded", "Request limit exceeded.")
        }
        Service::Kms => ApiError::new("ThrottlingException", "Rate exceeded"),
        Service::Sts | Service::Container => ApiError::new("Throttling", "Rate exceeded"),
    }
}

fn expired(service: Service, world: &World) -> ApiError {
    let code = match service {
        Service::Ec2 if !world.config.is_on(Switch::Ec2SaysExpiredToken) => {
            return ApiError::new("RequestExpired", "Request has expired.");
        }
        Service::Fsx | Service::Kms => "ExpiredTokenException",
        _ => "ExpiredToken",
    };
    ApiError::new(code, "The security token included in the request is expired")
}

fn unrecognized(service: Service) -> ApiError {
    let code = match service {
        Service::Ec2 => {
            return ApiError::new(
                "AuthFailure",
                "AWS was not able to validate the provided access credentials",
            );
        }
        Service::Fsx | Service::Kms => "UnrecognizedClientException",
        Service::Sts | Service::Container => "InvalidClientTokenId",
    };
    ApiError::new(code, "The security token included in the request is invalid.")
}

fn denied(service: Service, action: Action, caller: &Caller) -> ApiError {
    let (code, prefix) = match service {
        Service::Ec2 => ("UnauthorizedOperation", "ec2"),
        Service::Fsx => ("AccessDeniedException", "fsx"),
        Service::Kms => ("AccessDeniedException", "kms"),
        Service::Sts | Service::Container => ("AccessDenied", "sts"),
    };
    ApiError::new(
        code,
        format!("User: {} is not authorized to perform: {prefix}:{action:?}", caller.arn),
    )
}
