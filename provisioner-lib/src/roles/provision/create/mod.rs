//! Provisioning: from a claim's hand-off until its PV exists, or nothing of it does.
//!
//! A run carries on with the claim's open journal entry, if it has one, and otherwise plans a
//! request and journals it. From there [`life`] decides each step, and [`driver`] takes it.

mod admission;
mod attempt;
mod callbacks;
mod cleanup;
mod driver;
mod facts;
mod life;
#[cfg(test)]
mod model;
mod placement;
mod plan;
mod pv;
mod reconciler;
mod run;

pub(crate) use admission::admit;
pub(crate) use pv::build as build_pv;
pub(crate) use reconciler::Create;
