//! A TCP proxy that can fail like a network.

use std::sync::Arc;

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, tcp},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// The state of the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Everything passes.
    Up,
    /// Connections are closed at once.
    Down,
    /// Nothing passes, and nothing says so.
    Silent,
    /// Requests on open connections arrive, but no reply does.
    LosingReplies,
}

/// Forwards a loopback port to another, on the runtime that started it.
pub struct Proxy {
    port: u16,
    link: watch::Sender<Link>,
    /// Each open connection holds a clone.
    connection: Arc<()>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Starts forwarding to `target`.
    pub async fn start(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let port = listener.local_addr().expect("a bound address").port();
        let (link, state) = watch::channel(Link::Up);
        let connection = Arc::new(());
        let counter = Arc::downgrade(&connection);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (counted, state) = (counter.upgrade(), state.clone());
                connections.spawn(async move {
                    let _counted = counted;
                    forward(client, target, state).await
                });
            }
        });
        Self { port, link, connection, _task: AbortOnDropHandle::new(task) }
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        Arc::strong_count(&self.connection) - 1
    }

    /// Changes the link. Going up or down closes the connections that are open.
    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn forward(
    mut client: TcpStream,
    target: u16,
    mut link: watch::Receiver<Link>,
) -> io::Result<()> {
    if *link.borrow_and_update() == Link::Down {
        return Ok(());
    }
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((requests, to_client), (replies, to_server)) = (client.split(), server.split());
    let state = link.clone();
    let reset = async {
        while link.changed().await.is_ok() && !matches!(*link.borrow(), Link::Up | Link::Down) {}
    };
    tokio::select! {
        ended = pump(requests, to_server, || *state.borrow() != Link::Silent) => ended,
        ended = pump(replies, to_client, || *state.borrow() == Link::Up) => ended,
        () = reset => Ok(()),
    }
}

async fn pump(
    mut from: tcp::ReadHalf<'_>,
    mut to: tcp::WriteHalf<'_>,
    passes: impl Fn() -> bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        match from.read(&mut buffer).await? {
            0 => return Ok(()),
            length if passes() => to.write_all(&buffer[..length]).await?,
            _ => {}
        }
    }
}
