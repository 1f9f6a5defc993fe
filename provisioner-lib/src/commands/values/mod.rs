//! `values`: our chart's values for the settings of a stock controller.
//!
//! Each part takes what it understands out of the Deployment, and whatever is left gets a note. So
//! a setting that we have never heard of is named too.

mod arguments;
mod draft;
mod environment;
mod pod;
mod scheduling;
mod stock;

use std::path::PathBuf;

use serde_json::json;

use self::{draft::Draft, stock::Stock};
use super::{Inspector, report::Report};
use crate::{Error, Options};

/// The arguments of `values`.
#[derive(clap::Args, Clone, Debug)]
pub struct Values {
    /// YAML or JSON with the stock controller's Deployment; standard input for - or if there is none
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Read the cluster's
    #[arg(long, conflicts_with = "file")]
    cluster: bool,
}

impl Values {
    pub(super) async fn run(
        &self,
        options: &Options,
        inspector: &impl Inspector,
    ) -> Result<Report, Error> {
        let Some(driver @ ("ebs" | "fsx")) = inspector.default_name().strip_suffix(".csi.aws.com")
        else {
            return Err(Error::invalid("the chart is for the EBS and FSx provisioners only"));
        };
        let namespace = options.leader_election_namespace.as_deref().unwrap_or("kube-system");
        let stock = if self.cluster {
            Stock::in_cluster(driver, namespace, options).await?
        } else {
            Stock::in_file(driver, namespace, self.file.as_deref().unwrap_or("-".as_ref()))?
        };
        translate(driver, stock).into_report()
    }
}

fn translate(driver: &str, mut stock: Stock) -> Draft {
    let mut draft = Draft::default();
    draft.set("driver", driver);
    draft.set("leaderElection", json!({"namespace": stock.namespace}));
    draft.note(format!(
        "set image.repository, and install in the namespace {}, where the ServiceAccount is",
        stock.namespace
    ));
    if stock.is_namespace_assumed {
        draft
            .note("the file names no namespace; give --leader-election-namespace if it is another");
    }
    arguments::carry(driver, &mut stock, &mut draft);
    environment::carry(&mut stock, &mut draft);
    scheduling::carry(driver, &mut stock, &mut draft);
    pod::carry(stock, &mut draft);
    draft
}
