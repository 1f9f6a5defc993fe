//! Linking a new file system to S3.
//!
//! FSx's own list says how far this has got, so a kill loses nothing. It refuses two links on one
//! path, so none can be made twice. No failure here touches the file system.

use provisioner_lib::{
    Error,
    aws::{Class, Tags},
};
use tokio::time::Instant;

use super::attempt::Provision;
use crate::{
    fsx::Answer,
    model::{FileSystem, Link, LinkOrder, LinkState},
    plan,
};

impl Provision<'_> {
    /// A refusal after the create would leave a billed file system idle.
    pub(super) async fn check_may_link(&self) -> Result<(), Error> {
        if plan::links(self.request)?.is_empty() {
            return Ok(());
        }
        self.fsx.links.check_permission().await.map_err(|error| {
            Error::retry(format!("no file system is made until links can be described: {error}"))
        })
    }

    /// One link at a time, as FSx works on no more.
    pub(super) async fn link(&mut self, fs: &FileSystem) -> Result<(), Error> {
        let (orders, mut links) = (plan::links(self.request)?, None::<Vec<Link>>);
        loop {
            // One that was available can fail, or be deleted, while a later one is made.
            let is_up = |order: &LinkOrder| {
                links
                    .iter()
                    .flatten()
                    .any(|it| it.ends == order.ends && it.state == LinkState::Available)
            };
            let Some((index, order)) = orders.iter().enumerate().find(|(_, it)| !is_up(it)) else {
                return Ok(());
            };
            let title = format!("link {} of {}, {}", index + 1, orders.len(), order.ends);
            let linking = Linking { fs, order, index, title };
            links = Some(self.establish(&linking, links).await?);
        }
    }

    /// Begins with the listing that was `seen` last, and returns the one that shows it available.
    async fn establish(
        &mut self,
        linking: &Linking<'_>,
        mut seen: Option<Vec<Link>>,
    ) -> Result<Vec<Link>, Error> {
        let Linking { fs, order, title, .. } = linking;
        let (mut expected_since, mut reported) = (None, None);
        loop {
            let links = match seen.take() {
                Some(links) => links,
                None => self.while_wanted(self.fsx.links.of(&fs.id)).await??,
            };
            let link = links.iter().find(|link| link.ends == order.ends);
            match (link, expected_since) {
                (Some(Link { state: LinkState::Available, .. }), _) => return Ok(links),
                (Some(Link { id, state: LinkState::Failed(reason), .. }), _) => {
                    let failure = format!("{title}, FAILED: {reason}");
                    return Err(self.discard_link(fs, id, &failure).await?);
                }
                (Some(_), _) => expected_since = None,
                (None, None) => {
                    self.create_link(linking).await?;
                    expected_since = Some(Instant::now());
                }
                (None, Some(since)) if since.elapsed() < self.fsx.timing.visibility_lag => {}
                (None, Some(_)) => {
                    self.renew_link_tokens(fs).await?;
                    return Err(Error::unknown(format!(
                        "{title}, was accepted but does not exist"
                    )));
                }
            }
            let state = link.map_or(LinkState::Changing, |link| link.state.clone());
            if reported.as_ref() != Some(&state) {
                let waiting = format!("File system {} is waiting for {title}", fs.id);
                match &state {
                    LinkState::Troubled(trouble) => self
                        .request
                        .warn("LinkUnhealthy", &format!("{waiting}, which is {trouble}")),
                    _ => self.request.inform("CreatingLink", &waiting),
                }
                reported = Some(state);
            }
        }
    }

    async fn create_link(&mut self, linking: &Linking<'_>) -> Result<(), Error> {
        let Linking { fs, order, index, title } = linking;
        let tags: Tags = fs.tags.iter().filter(|(key, _)| !key.starts_with("aws:")).collect();
        let mut may_be_spent = true;
        loop {
            let token = format!("{}-{index}-{}", fs.id, self.progress.lost_links);
            let check = || self.request.confirm();
            match self.fsx.api.create_link(&fs.id, order, &tags, &token, check).await? {
                Answer::Done(()) => return Ok(()),
                Answer::Failed(error) if error.class() == Class::TokenMismatch && may_be_spent => {
                    may_be_spent = false;
                    self.renew_link_tokens(fs).await?;
                }
                Answer::Failed(error) => {
                    let kept = format!("file system {} is kept, but lacks {title}", fs.id);
                    return Err(Error::unknown(format!("{kept}: {error}")));
                }
            }
        }
    }

    /// A failed link holds its paths for good. Returns the error with which this attempt ends.
    async fn discard_link(
        &mut self,
        fs: &FileSystem,
        id: &str,
        failure: &str,
    ) -> Result<Error, Error> {
        self.request.warn("LinkFailed", &format!("On file system {}, {failure}", fs.id));
        self.renew_link_tokens(fs).await?;
        let sequel = match self.fsx.api.delete_link(id, || self.request.confirm()).await? {
            Answer::Failed(error) if error.class() != Class::NotFound => {
                format!("{id} must go before it is tried again: {error}")
            }
            _ => "it will be tried again on the same file system".into(),
        };
        Ok(Error::unknown(format!("{failure}; {sequel}")))
    }

    /// A token that has made a link would only bring that one back.
    async fn renew_link_tokens(&mut self, fs: &FileSystem) -> Result<(), Error> {
        self.progress.lost_links += 1;
        self.progress.save_with(self.request, Some(&fs.id)).await
    }
}

struct Linking<'a> {
    fs: &'a FileSystem,
    order: &'a LinkOrder,
    index: usize,
    /// What events call it.
    title: String,
}
