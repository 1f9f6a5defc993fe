//! What is under `deploy/`, and the pages that an operator follows, against the real tools.

mod chart;
mod image;
mod life_cycle;
mod lustre;
mod manual;
mod monitoring;
mod policy;
mod release;
mod stock_values;
mod support;
mod switching;
mod workflow;
