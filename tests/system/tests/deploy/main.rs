//! What is under `deploy/`, and the pages that an operator follows, against the real tools.

mod chart;
mod life_cycle;
mod manual;
mod monitoring;
mod policy;
mod release;
mod support;
mod switching;
