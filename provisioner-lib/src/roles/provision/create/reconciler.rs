//! One run of a claim's job: it carries on with the open entries, or else begins a request.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    driver::{Driver, Ending, Underway},
    life::{Life, Removal},
    run::{PROVISION, Provisioning},
};
use crate::{
    Checkpoint,
    journal::{Address, Open, Record},
    queue::{Access, Lock, Next},
    roles::provision::handles::Handles,
    runtime::{Dependency, Failure, Job, Reason, Reconciler, Work},
};

pub(crate) struct Create(pub Arc<Handles>);

/// What this term knows of a claim beyond the journal.
#[derive(Default)]
pub(crate) struct State {
    /// Of the next request.
    generation: u32,
    /// The same.
    skipped: u32,
    underway: Option<Box<Underway>>,
}

impl Reconciler for Create {
    /// The name of the PV to be.
    type Key = Arc<str>;
    type State = State;

    fn backlog(&self) -> Vec<Arc<str>> {
        let mut volumes =
            self.0.journal.select_open(|entry| Some(entry.request.volume_name.as_str().into()));
        volumes.extend(self.0.summaries.claims.keys());
        volumes
    }

    fn work(&self, volume: &Arc<str>) -> Option<Work> {
        let Handles { runtime, journal, summaries, .. } = &*self.0;
        let (subject, class) = match journal.open_entries(volume).first() {
            Some((_, Open { request, .. })) => (
                request.claim.subject(),
                runtime.stores.line(&request.class.name, &request.claim.namespace),
            ),
            None => {
                let claim = summaries.claims.get(volume)?;
                let demand = claim
                    .demand
                    .as_ref()
                    .filter(|_| runtime.stores.volumes.get(volume).is_none())?;
                // A tenant can write any name, and must not gain a line by each.
                let class = runtime.stores.classes.get(&demand.class).flatten();
                let line = class.map(|class| runtime.stores.line(&class.name, &claim.namespace));
                (claim.subject(), line.unwrap_or_default())
            }
        };
        let lock = Some(Lock { name: volume.clone(), access: Access::Exclusive });
        Some(Work { subject, operation: PROVISION, class, lock })
    }

    async fn reconcile(
        &self,
        volume: &Arc<str>,
        job: &Job,
        state: &mut State,
    ) -> Result<Next, Failure> {
        let handles = &self.0;
        handles.journal.loaded().await;
        let claim = handles.summaries.claims.get(volume).filter(|claim| claim.demand.is_some());
        let mut run = Provisioning {
            handles,
            runtime: &handles.runtime,
            job,
            volume,
            generation: &mut state.generation,
            skipped: &mut state.skipped,
            started: Instant::now(),
            handed_off: claim.map(|claim| claim.handed_off),
            class: String::new(),
            source_kind: "",
            replaceable_node: None,
        };
        let next = carry_on(&mut run, &mut state.underway).await;
        if state.underway.is_some() {
            job.ignore(&Dependency::Metadata);
        }
        Ok(next)
    }
}

async fn carry_on(run: &mut Provisioning<'_>, kept: &mut Option<Box<Underway>>) -> Next {
    let (mut entries, mut own) = (run.handles.journal.open_entries(run.volume), kept.take());
    entries.sort_by_key(|(address, _)| own.as_ref().is_none_or(|work| work.address != *address));
    let (mut settled, mut idle) = (None, Next::Done);
    for (address, entry) in entries {
        if run.job.has_stepped_aside() {
            return Next::After(Duration::ZERO);
        }
        let work = own.take().filter(|work| work.address == address);
        let work = work.unwrap_or_else(|| inherit(run, address, &entry));
        match Box::pin(Driver::resume(run, work, entry).run(kept)).await {
            Ending::Open(next) => return next,
            Ending::Closed(next) => settled = next.or(settled),
            Ending::Declined => idle = Next::Slow,
        }
    }
    let next = match settled {
        Some(next) => next,
        None if run.job.has_stepped_aside() => Next::After(Duration::ZERO),
        None => match begin(run, kept).await {
            Ok(next) => next,
            Err(failure) => run.report(failure).await,
        },
    };
    if next == Next::Done { idle } else { next }
}

fn inherit(run: &Provisioning<'_>, address: Address, entry: &Open) -> Box<Underway> {
    let same_era = entry.era == run.job.terms.own.era();
    let by = if entry.duplicate { Removal::Duplicate } else { Removal::Request };
    let removal = entry.abandoning.then_some(by);
    Underway::new(address, Life::inherited(run.rules(&entry.request), same_era, removal))
}

/// Plans a request, journals it and makes the first attempt.
async fn begin(
    run: &mut Provisioning<'_>,
    kept: &mut Option<Box<Underway>>,
) -> Result<Next, Failure> {
    let Some(request) = Box::pin(run.new_request()).await? else { return Ok(Next::Done) };
    let secret = run.secret(&request).await?;
    let life = Life::written(run.rules(&request));
    let mut entry = Open {
        created: Timestamp::now(),
        era: run.job.terms.own.era().into(),
        abandoning: false,
        duplicate: false,
        place: Default::default(),
        request,
        checkpoint: Checkpoint::default(),
    };
    if !run.is_served(&entry, life, secret.clone()).await? {
        return Err(Reason::NotMine.because("the backend declines the claim"));
    }
    entry.place = run.runtime.backend.place(secret.as_ref()).await?;
    let address = run.handles.journal.add(Record::Open(entry.clone())).await?;
    let driver = Driver::begin(run, Underway::new(address, life), entry, secret);
    Ok(match Box::pin(driver.run(kept)).await {
        Ending::Open(next) | Ending::Closed(Some(next)) => next,
        Ending::Closed(None) | Ending::Declined => Next::Backoff,
    })
}
