//! Making exactly one volume for a claim.
//!
//! A client token is not enough for that. It is spent once its volume is gone, it is refused if
//! the tags have changed, it may hold for one zone only, and a quota error can answer its replay.
//! So unless this is the first create that anyone has sent for the claim, the tag that holds the
//! PV's name is searched for, which shows any other volume that we or the stock controller made.
//! That search is slow in a large account, so the rest of the wait goes by id.

use std::{
    slice,
    time::{Duration, SystemTime},
};

use provisioner_lib::{
    Checkpoint, Error, ProvisionRequest,
    aws::{self, Class},
    cloud::{self, Waiter},
};
use tokio::time::Instant;

use super::{delete, region};
use crate::{
    ec2::{Answer, Ec2},
    model::{
        Origin, Source, State, Volume,
        place::{self, ZONE},
    },
    plan::{Spec, advice, tokens},
};

/// Describes that must miss a volume in a row before it is doubted.
const MISSES: u32 = 3;
/// After this the claim is told what it is waiting for, and the request is replayed.
const PATIENCE: Duration = Duration::from_secs(300);
/// A volume that a create's reply dates further back than this was made by an earlier call.
const FRESH_REPLY: Duration = Duration::from_secs(60);

pub struct Provision<'a> {
    pub ec2: &'a Ec2,
    pub request: &'a ProvisionRequest,
    pub spec: &'a Spec,
}

/// The volume to wait for, with the call that made it unless it was found by its name.
struct Candidate {
    volume: Volume,
    call: Option<(Origin, String)>,
    /// That call is the only one that the request has sent.
    is_sole: bool,
}

/// One way to describe a claim's volumes.
struct Search<'a, V> {
    waiter: &'a Waiter<String, V, aws::Error>,
    key: &'a str,
    volumes: fn(&V) -> &[Volume],
    /// When a look is first worthwhile.
    due: Instant,
}

enum Fate {
    /// With all of the claim's volumes.
    Settled(Box<Volume>, Vec<Volume>),
    Vanished,
}

impl Provision<'_> {
    pub async fn run(&self) -> Result<Volume, Error> {
        let mut earlier = None;
        if self.request.is_replay() {
            region::check_places(self.ec2, self.request, &self.spec.places)?;
            earlier = self.adopt(1).await?;
        }
        let candidate = match earlier {
            Some(candidate) => candidate,
            None => self.create().await?,
        };
        // A volume exists from here on, so any error is Unknown unless it is seen to be gone.
        let id = &candidate.volume.id;
        tracing::info!(storage = id, "waiting for EC2 to create the volume");
        let fate = tokio::select! {
            fate = cloud::timeout(PATIENCE, self.follow(&candidate)) => {
                fate.map_err(|_| Error::unknown(format!("EC2 has not finished creating {id}; still waiting")))?
                    .map_err(|error| Error::unknown(format!("waiting for {id}: {error}")))?
            }
            () = self.request.withdrawn() => return Err(Error::unknown(format!("{id} is no longer wanted"))),
        };
        let Fate::Settled(volume, all) = fate else {
            // Elsewhere, a volume that is alive and well cannot be found either.
            self.request.confirm().await.map_err(Error::unknown)?;
            return self.lost(advice::vanished(&candidate.volume, &self.spec.order)).await;
        };
        let volume = self.elder_of(&volume, &all).await?.unwrap_or(&volume);
        let id = &volume.id;
        self.record(id, false, Duration::ZERO).await?;
        let strays = all.iter().filter(|other| other.id != *id);
        delete::remove_strays(self.ec2, self.request, strays).await?;
        if volume.state == State::Ready {
            return Ok(volume.clone());
        }
        let failure = format!("EC2 failed to create {id}, which ended in the state \"error\"");
        let fate = match delete::discard(self.ec2, self.request, volume).await {
            Ok(None) => "it is deleted".into(),
            Ok(Some(doubt)) => {
                self.request.leave_unresolved(id, &format!("{failure}, but {doubt}")).await?;
                format!("it is kept, since {doubt}")
            }
            Err(error) => return Err(Error::unknown(format!("{failure}; {error}"))),
        };
        self.lost(format!("{failure}; {fate}, and another will be made")).await
    }

    /// After a restore of etcd, the claim's data may be on a volume whose token EC2 has forgotten.
    /// That one serves the claim better than a new one.
    async fn elder_of<'v>(
        &self,
        ours: &Volume,
        all: &'v [Volume],
    ) -> Result<Option<&'v Volume>, Error> {
        let is_new = |volume| delete::is_newer(volume, self.request);
        for other in all.iter().filter(|other| is_new(ours) && !is_new(other)) {
            if self.spec.is_met_by(other) && self.is_free(other).await? {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    async fn record(&self, id: &str, is_sole: bool, patience: Duration) -> Result<(), Error> {
        if self.request.checkpoint().storage_id.as_deref() == Some(id) {
            return Ok(());
        }
        let data = is_sole.then(|| delete::SOLE_CREATE.into());
        let save =
            |saved: &mut Checkpoint| (saved.storage_id, saved.data) = (Some(id.into()), data);
        self.request.save_checkpoint_within(patience, save).await
    }

    /// Ends an attempt whose volume is known to be gone.
    async fn lost(&self, reason: String) -> Result<Volume, Error> {
        self.request.save_checkpoint(|saved| (saved.storage_id, saved.data) = (None, None)).await?;
        Err(Error::retry(reason))
    }

    /// Tries tokens until one yields a volume that will do.
    async fn create(&self) -> Result<Candidate, Error> {
        let origin = self.origin().await?;
        for (tried, token) in
            tokens(self.request.volume_name(), self.request.generation()).enumerate()
        {
            let looks = match self.send(&origin, &token).await? {
                Answer::Done(volume) if volume.id.is_empty() => {
                    return Err(Error::unknown("EC2's reply names no volume"));
                }
                Answer::Done(volume) => {
                    if place::allows(&self.spec.places, &volume) && self.is_free(&volume).await? {
                        let is_sole = tried == 0 && !self.request.is_replay();
                        return Ok(Candidate { volume, call: Some((origin, token)), is_sole });
                    }
                    1
                }
                // The token's volume may be alive and too young to be seen.
                Answer::Failed(error) if error.class() == Class::TokenMismatch => MISSES,
                Answer::Failed(error) if error.class() == Class::Quota => {
                    return self
                        .adopt(1)
                        .await?
                        .ok_or_else(|| advice::refusal(error, &self.spec.order));
                }
                Answer::Failed(error) => return Err(advice::refusal(error, &self.spec.order)),
            };
            // One search covers the volumes of all tokens.
            if tried == 0
                && let Some(candidate) = self.adopt(looks).await.map_err(Error::unknown)?
            {
                return Ok(candidate);
            }
        }
        Err(Error::unknown("EC2 calls every client token for this claim used; make the claim anew"))
    }

    async fn send(&self, origin: &Origin, token: &str) -> Result<Answer<Volume>, Error> {
        if self.request.checkpoint().data.is_some() {
            self.request.save_checkpoint(|saved| saved.data = None).await?;
        }
        let reply = self.ec2.api.create(&self.spec.order, origin, token, self.request).await?;
        // The reply to a replayed token may describe the volume as it once was.
        let is_fresh = |time: SystemTime| time.elapsed().unwrap_or_default() < FRESH_REPLY;
        if let Answer::Done(volume) = &reply
            && volume.created.is_some_and(is_fresh)
        {
            delete::vouch(self.request, volume);
        }
        Ok(reply)
    }

    async fn origin(&self) -> Result<Origin, Error> {
        if let Source::Volume(id) = &self.spec.order.source {
            let source = self.ec2.by_id.get(id.clone()).await.map_err(Error::retry)?;
            let source = source.ok_or_else(|| {
                Error::retry(format!("the volume to clone, {id}, does not exist"))
            })?;
            if !place::allows(&self.spec.places, &source) {
                return Err(Error::reschedule(format!(
                    "a clone is made in its source's zone, {}; confine the pod or the class to that zone",
                    source.zone
                )));
            }
            return Ok(Origin::CopyOf(Box::new((*source).clone())));
        }
        let keys = &self.spec.unread_keys;
        if let Some(place) = self.spec.places.first().filter(|_| keys.is_empty()) {
            return Ok(Origin::Place(place.clone()));
        }
        Err(Error::invalid(format!(
            "no node tells which zone {keys:?} stands for; check the node plugin, or have the class's allowedTopologies name only {ZONE}"
        )))
    }

    /// Looks for a volume that an earlier call made. Those that will not do are removed.
    async fn adopt(&self, looks: u32) -> Result<Option<Candidate>, Error> {
        let mut looked = 0;
        let watch = self.ec2.by_name.watch(self.request.volume_name().into());
        let found = watch.until(|found| {
            looked += 1;
            found.cloned().or((looked >= looks).then(Vec::new))
        });
        let mut found = found.await.map_err(Error::retry)?;
        found.iter().for_each(|volume| delete::vouch(self.request, volume));
        let known = self.request.checkpoint().storage_id;
        found.sort_by_key(|volume| (Some(&volume.id) != known.as_ref(), volume.created));
        for volume in &found {
            let will_do = Some(&volume.id) == known.as_ref() || self.spec.is_met_by(volume);
            if will_do && self.is_free(volume).await? {
                return Ok(Some(Candidate { volume: volume.clone(), call: None, is_sole: false }));
            }
        }
        // One that failed after a lost reply passes the gate only once the entry names it.
        if found.iter().all(|volume| volume.state == State::Failed) {
            delete::own_volume(self.request, &self.spec.places, &found).await?;
        }
        // They may be what fills the quota. Any still being created are met again in the wait.
        let strays = found.iter().filter(|volume| volume.state != State::Creating);
        delete::remove_strays(self.ec2, self.request, strays).await?;
        Ok(None)
    }

    /// An attached one counts, since a restore of etcd can undo the PV of a volume in use.
    async fn is_free(&self, volume: &Volume) -> Result<bool, Error> {
        Ok(match volume.state {
            State::Creating => true,
            State::Ready => !self.request.is_held(&volume.id).await?,
            State::Failed | State::Gone => false,
        })
    }

    /// Waits until none of the claim's volumes is still being created.
    async fn follow(&self, candidate: &Candidate) -> Result<Fate, Error> {
        let Self { ec2, request, .. } = *self;
        let id = &candidate.volume.id;
        let idle = if candidate.call.is_some() { ec2.first_look } else { Duration::ZERO };
        let due = Instant::now() + idle;
        self.record(id, candidate.is_sole, idle).await?;
        let is_made = |volume: &Volume| volume.state != State::Creating;
        let mut all = Vec::new();
        if !(candidate.is_sole && request.is_first()) {
            let search = Search {
                waiter: &ec2.by_name,
                key: request.volume_name(),
                volumes: Vec::as_slice,
                due,
            };
            let found = self.watch(candidate, search, |it| it.id == *id || is_made(it)).await?;
            let Some(found) = found else { return Ok(Fate::Vanished) };
            all = found;
        }
        if !all.iter().any(|it| it.id == *id && is_made(it)) {
            let search = Search { waiter: &ec2.by_id, key: id, volumes: slice::from_ref, due };
            let found = self.watch(candidate, search, is_made).await?;
            all.retain(|it| it.id != *id);
            all.extend(found.into_iter().flatten());
        }
        let ours = all.iter().find(|it| it.id == *id).cloned();
        Ok(ours.map_or(Fate::Vanished, |ours| Fate::Settled(Box::new(ours), all)))
    }

    /// The first description that has the candidate, and only volumes that will do. `None` if the
    /// candidate has vanished.
    async fn watch<V: Send + Sync + 'static>(
        &self,
        candidate: &Candidate,
        Search { waiter, key, volumes, due }: Search<'_, V>,
        will_do: impl Fn(&Volume) -> bool,
    ) -> Result<Option<Vec<Volume>>, Error> {
        let mut allowed_misses = MISSES;
        loop {
            let mut misses = 0;
            let look = |found: Option<&V>| {
                let all = found.map_or(&[][..], volumes);
                all.iter().for_each(|volume| delete::vouch(self.request, volume));
                if all.iter().all(|volume| volume.id != candidate.volume.id) {
                    misses += 1;
                    return (misses >= allowed_misses).then_some(None);
                }
                misses = 0;
                all.iter().all(&will_do).then(|| Some(all.to_vec()))
            };
            let watch = waiter.watch(key.into()).after(due.duration_since(Instant::now()));
            let found = watch.until(look).await?;
            if found.is_some() || self.has_vanished(candidate).await? {
                return Ok(found);
            }
            allowed_misses = allowed_misses.saturating_mul(2);
        }
    }

    /// To a describe, a volume that EC2 has rolled back looks like one that is too young to be
    /// seen. A replay of its token tells them apart.
    async fn has_vanished(&self, candidate: &Candidate) -> Result<bool, Error> {
        // One that was found by its name is past being too young.
        let Some((origin, token)) = &candidate.call else { return Ok(true) };
        match self.send(origin, token).await? {
            Answer::Done(volume) if volume.id == candidate.volume.id => {
                Ok(volume.state == State::Gone)
            }
            Answer::Done(other) => Err(Error::unknown(format!(
                "{}; {} takes its place",
                advice::vanished(&candidate.volume, &self.spec.order),
                other.id
            ))),
            Answer::Failed(error) if error.may_have_taken_effect() => Err(error.into()),
            Answer::Failed(error) => Ok(error.class() == Class::TokenMismatch),
        }
    }
}
