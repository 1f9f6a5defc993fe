//! Finds the control plane's programs, or installs them.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

const FOLDER_VARIABLE: &str = "TESTBED_BIN";
const PROGRAMS: [&str; 5] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const PACKAGES: [&str; 3] = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"];

/// The folder that holds all of [`PROGRAMS`].
pub fn folder() -> Result<PathBuf> {
    let folder = match env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        Some(folder) => std::path::absolute(folder)?,
        None => cached()?.join("bin"),
    };
    let missing: Vec<_> =
        PROGRAMS.into_iter().filter(|program| !folder.join(program).is_file()).collect();
    ensure!(
        missing.is_empty(),
        "{} (see {FOLDER_VARIABLE}) lacks {}",
        folder.display(),
        missing.join(", ")
    );
    Ok(folder)
}

fn cached() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_else(env::temp_dir);
    let cache = cache.join("provisioner-testbed");
    fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
    let prefix = cache.join(PACKAGES.join("_").replace('=', "-"));

    // Tests start in parallel, and an installation may have been interrupted.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let marker = prefix.join("complete");
    if !marker.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(&prefix)?;
        File::create(marker)?;
    }
    Ok(prefix)
}

fn install(prefix: &Path) -> Result<()> {
    for installer in ["micromamba", "mamba", "conda"] {
        let mut command = Command::new(installer);
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        let output = match command.arg(prefix).args(PACKAGES).stdin(Stdio::null()).output() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            output => output.with_context(|| format!("cannot run {installer}"))?,
        };
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{installer} could not install {}:\n{log}",
            PACKAGES.join(" ")
        );
        return Ok(());
    }
    bail!(
        "the test bed needs {}. Install micromamba, mamba or conda, which will fetch them from conda-forge, or \
         set {FOLDER_VARIABLE} to a folder that holds them",
        PROGRAMS.join(", ")
    )
}
