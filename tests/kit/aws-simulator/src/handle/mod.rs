//! What a test holds: the running simulator, and its accounts.

mod calls;
mod conditions;
mod env;
mod lustre;
mod resources;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    ops::Deref,
    sync::Arc,
    thread::JoinHandle,
    time::Duration,
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::{net::TcpSocket, runtime};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, DEFAULT_ACCOUNT, Timing, server, sts,
    world::{AccountState, World},
};

/// Keeps simulated time far from the end of what a `Duration` holds.
const MAX_TIME_SCALE: f64 = 1e6;
/// Lets a burst of a thousand calls connect at once.
const BACKLOG: u32 = 4096;

/// A running simulator, which stops when dropped. It dereferences to the default [`Account`].
///
/// It serves from a thread of its own, so a test may block or pause its clock.
pub struct Simulator {
    default_account: Account,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Simulator {
    /// Starts to listen on 127.0.0.1.
    ///
    /// # Errors
    /// If the port is taken, or the time scale is not from 0 to 1,000,000.
    pub fn start(config: Config) -> io::Result<Self> {
        if !(0.0..=MAX_TIME_SCALE).contains(&config.time_scale) {
            let message = format!(
                "the time scale must be from 0 to {MAX_TIME_SCALE}, not {}",
                config.time_scale
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, config.port).into())?;
        let address = socket.local_addr()?;
        let world = Arc::new(Mutex::new(World::new(config)));
        world.lock().account(DEFAULT_ACCOUNT);
        let default_account =
            Account { id: DEFAULT_ACCOUNT.to_owned(), address, world: world.clone() };

        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            socket.listen(BACKLOG)
        };
        let listener = match listener {
            Ok(listener) => listener,
            Err(error) => {
                // A plain drop would panic if the caller is itself async.
                runtime.shutdown_background();
                return Err(error);
            }
        };
        let stop = CancellationToken::new();
        let serving = stop.clone().run_until_cancelled_owned(server::serve(listener, world));
        let thread =
            std::thread::Builder::new().name("aws-simulator".to_owned()).spawn(move || {
                runtime.block_on(serving);
            })?;
        Ok(Self { default_account, stop, thread: Some(thread) })
    }

    /// Another account, with resources, buckets and faults of its own.
    ///
    /// # Panics
    /// If `id` is not twelve digits.
    pub fn account(&self, id: &str) -> Account {
        assert!(sts::is_account_id(id), "an account id is twelve digits, not {id:?}");
        Account { id: id.to_owned(), ..self.default_account.clone() }
    }

    /// The simulated time since the start.
    pub fn now(&self) -> Duration {
        self.world.lock().clock.now()
    }

    /// Skips simulated time. Delayed replies and the clocks of clients are not affected.
    pub fn advance(&self, by: Duration) {
        self.world.lock().clock.advance(by);
    }

    /// How long a span of simulated time really takes.
    pub fn real(&self, span: Duration) -> Duration {
        self.world.lock().clock.real(span)
    }

    /// Changes how long things take. What is already under way keeps its schedule.
    pub fn set_timing(&self, change: impl FnOnce(&mut Timing)) {
        change(&mut self.world.lock().config.timing);
    }
}

impl Deref for Simulator {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.default_account
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

/// One AWS account, seen from behind the scenes. Nothing done here counts as a call.
#[derive(Clone)]
pub struct Account {
    id: String,
    address: SocketAddr,
    world: Arc<Mutex<World>>,
}

impl Account {
    /// Its twelve digits.
    pub fn id(&self) -> &str {
        &self.id
    }

    fn state(&self) -> MappedMutexGuard<'_, AccountState> {
        MutexGuard::map(self.world.lock(), |world| world.account(&self.id))
    }
}
