//! Processes and folders that cannot outlive this process, even if it is killed.

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A shell that runs a clean-up when its input closes, which the kernel sees to however we die.
struct Watchdog(Child);

impl Watchdog {
    fn start(cleanup: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("read -r line; {cleanup}")).arg("watchdog").arg(argument);
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run /bin/sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A child process that logs to a file, and is killed when this is dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
    /// `None` once the process has been reaped, since its id may then be reused.
    watchdog: Option<Watchdog>,
}

impl Process {
    /// Starts `command` with both of its outputs going to `log`.
    pub fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        // In its own group, so that Ctrl-C reaches only us and we end it in order.
        command.process_group(0).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child =
            command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let mut process = Self { child, log, watchdog: None };
        process.watchdog = Some(Watchdog::start(r#"kill -9 "$1""#, process.id().to_string())?);
        Ok(process)
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    /// The last lines that it printed.
    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten().inspect(|_| self.watchdog = None)
    }

    /// Sends a signal by name, such as `TERM` or `STOP`.
    pub fn signal(&mut self, name: &str) {
        assert!(self.status().is_none(), "the process has ended:\n{}", self.log_tail());
        let sent =
            Command::new("/bin/sh").arg("-c").arg(format!("kill -s {name} {}", self.id())).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name}");
        // On a busy machine the other threads run on until one has had the CPU to take the signal.
        while name == "STOP" && self.status().is_none() && !self.is_stopped() {
            std::thread::yield_now();
        }
    }

    fn is_stopped(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).into_iter().flatten();
        let mut states = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("stat")));
        states.all(|state| state.contains(") T "))
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.watchdog = None;
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A temporary folder.
pub struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    /// Makes one.
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("testbed-")?;
        // The pause lets the processes that write here be killed first.
        let watchdog = Watchdog::start(r#"sleep 1; rm -rf "$1""#, folder.path())?;
        Ok(Self { folder, _watchdog: watchdog })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A program of this workspace, which was built beside the running program or test.
pub fn built_program(name: &str) -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    let found =
        own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.with_context(|| format!("{name} is not built; run cargo build --bins first"))
}

/// A loopback port that nothing listens on.
///
/// It is below the ephemeral range, where an outgoing connection could take it before it is used.
pub fn free_port() -> u16 {
    const FIRST: u16 = 12_000;
    const COUNT: u16 = 20_000;
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(..COUNT)));
    let mut candidates = (0..COUNT).map(|_| FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT);
    // Probed by connecting: a listener of ours could linger in a child that another thread forks.
    candidates
        .find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
        .expect("a free port")
}
