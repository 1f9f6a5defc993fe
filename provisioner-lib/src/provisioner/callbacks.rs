//! How a request calls back into the controller that made it.

use futures::future::BoxFuture;

use super::Error;
use crate::cluster::Severity;

pub(crate) trait Callbacks: Send + Sync {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>>;
    fn report(&self, severity: Severity, reason: &str, message: &str);
}
