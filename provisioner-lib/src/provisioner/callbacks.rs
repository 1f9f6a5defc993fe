//! How a request calls back into the controller that made it.

use futures::future::BoxFuture;

use super::Error;
use crate::cluster::Severity;

pub(crate) trait Callbacks: Send + Sync {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>>;
    fn report(&self, severity: Severity, reason: &str, message: &str);

    fn annotate<'a>(&'a self, _key: &'a str, _value: &'a str) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Err(Error::invalid("only a refresh can save an annotation")) })
    }
}
