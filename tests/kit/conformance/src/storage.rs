//! The test's own view of the storage.

use futures::future::LocalBoxFuture;

pub trait List {
    fn ids(&self) -> LocalBoxFuture<'_, Vec<String>>;
}

impl<F: AsyncFn() -> Vec<String>> List for F {
    fn ids(&self) -> LocalBoxFuture<'_, Vec<String>> {
        Box::pin(self())
    }
}

pub trait Data {
    fn write<'a>(&'a self, id: &'a str, text: &'a str) -> LocalBoxFuture<'a, ()>;
    fn read<'a>(&'a self, id: &'a str) -> LocalBoxFuture<'a, Option<String>>;
}

impl<W: AsyncFn(&str, &str), R: AsyncFn(&str) -> Option<String>> Data for (W, R) {
    fn write<'a>(&'a self, id: &'a str, text: &'a str) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.0(id, text))
    }

    fn read<'a>(&'a self, id: &'a str) -> LocalBoxFuture<'a, Option<String>> {
        Box::pin(self.1(id))
    }
}
