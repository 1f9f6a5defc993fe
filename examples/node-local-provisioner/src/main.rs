//! A provisioner with an instance on each node, which makes directories there within a size budget.

mod backend;
mod capacity;
mod disk;

use std::{path::PathBuf, process::ExitCode};

use provisioner_lib::{
    clap::{self, Parser},
    commands::{Context, Listing, Program, Storage},
    k8s_openapi::apimachinery::pkg::api::resource::Quantity,
    quantity,
};

use crate::{backend::NodeLocal, capacity::Publisher, disk::Disk};

/// Also the name of a CSIDriver, which has the scheduler heed the capacity that is published.
const NAME: &str = "local.example.com";

/// Provisions a directory for each claim of local.example.com that is scheduled to this node.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// This node's name
    #[arg(long, value_name = "NAME")]
    node: String,
    /// Directory that holds the volumes, at the same path as on the node
    #[arg(long, value_name = "DIR", value_parser = |path: &str| std::fs::canonicalize(path))]
    root: PathBuf,
    /// The most that this node's claims may ask for together, such as 100Gi
    #[arg(long, value_name = "QUANTITY", value_parser = |size: &str| quantity::to_bytes(&Quantity(size.into())))]
    budget: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let list = async |flags: &Flags| {
        let mut listing = Listing::default();
        for directory in Disk::new(&flags.root, flags.budget).directories().await? {
            let storage = listing.storage.push_mut(Storage::default());
            storage.id = directory.path.display().to_string();
            (storage.volume_name, storage.bytes) = (Some(directory.volume), Some(directory.bytes));
        }
        Ok(listing)
    };
    let backend = async |flags: Flags, context: Context| {
        let provisioner = context.options.provisioner_name.unwrap_or(NAME.into());
        let publisher = Publisher { client: context.client, provisioner, node: flags.node };
        Ok(NodeLocal::new(Disk::new(&flags.root, flags.budget), publisher))
    };
    Program::new(NAME).list(list).run(backend).await
}
