//! Finds the programs that tests run, or installs them.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

const FOLDER_VARIABLE: &str = "TESTBED_BIN";

/// Programs that are installed together.
#[derive(Clone, Copy, Debug)]
pub struct Tools {
    programs: &'static [&'static str],
    source: Source,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    /// These packages of conda-forge.
    Conda(&'static [&'static str]),
    /// `PATH`, or else the first of these packages that the distribution has.
    System(&'static [&'static str]),
}

impl Tools {
    pub(crate) const CONTROL_PLANE: Self = Self {
        programs: &[
            "etcd",
            "etcdctl",
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
            "kubectl",
        ],
        source: Source::Conda(&[
            "kubernetes-server=1.34.3",
            "kubernetes-client=1.34.3",
            "etcd=3.4.16",
        ]),
    };
    /// `helm`
    pub const HELM: Self =
        Self { programs: &["helm"], source: Source::Conda(&["kubernetes-helm=4.2.0"]) };
    /// `buildah`, with the `netavark` that it wants in `../lib/podman`.
    pub const BUILDAH: Self = Self {
        programs: &["buildah"],
        source: Source::Conda(&["buildah=1.43.0", "netavark=1.17.2"]),
    };
    /// `actionlint` and `shellcheck`
    pub const LINTERS: Self = Self {
        programs: &["actionlint", "shellcheck"],
        source: Source::Conda(&["actionlint=1.7.12", "shellcheck=0.11.0"]),
    };
    /// `prometheus`
    pub const PROMETHEUS: Self =
        Self { programs: &["prometheus"], source: Source::Conda(&["prometheus=2.34.0"]) };
    /// `promtool`, which conda-forge lacks. Older Debians have it in the server's package.
    pub const PROMTOOL: Self =
        Self { programs: &["promtool"], source: Source::System(&["promtool", "prometheus"]) };

    /// The folder that holds the programs. The first call on a machine installs them.
    pub fn folder(self) -> Result<PathBuf> {
        let folder = match env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
            Some(folder) => std::path::absolute(folder)?,
            None => self.obtain().with_context(|| {
                format!(
                    "cannot install {}; you can set {FOLDER_VARIABLE} to a folder of such programs",
                    self.programs.join(", ")
                )
            })?,
        };
        let missing = self.missing_from(&folder);
        ensure!(
            missing.is_empty(),
            "{} (see {FOLDER_VARIABLE}) lacks {}",
            folder.display(),
            missing.join(", ")
        );
        Ok(folder)
    }

    fn missing_from(self, folder: &Path) -> Vec<&'static str> {
        self.programs.iter().copied().filter(|program| !folder.join(program).is_file()).collect()
    }

    fn obtain(self) -> Result<PathBuf> {
        match self.source {
            Source::Conda(packages) => Ok(cached(packages, install_from_conda)?.join("bin")),
            Source::System(packages) => {
                let path = env::var_os("PATH").unwrap_or_default();
                match env::split_paths(&path).find(|folder| self.missing_from(folder).is_empty()) {
                    Some(folder) => Ok(folder),
                    None => Ok(cached(packages, unpack_from_apt)?.join("usr/bin")),
                }
            }
        }
    }
}

fn cached(packages: &[&str], install: fn(&[&str], &Path) -> Result<()>) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty()).map(PathBuf::from);
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_else(env::temp_dir);
    let cache = cache.join("provisioner-testbed");
    fs::create_dir_all(&cache).with_context(|| format!("cannot make {}", cache.display()))?;
    let prefix = cache.join(packages.join("_").replace('=', "-"));

    // Tests start in parallel, and an installation may have been interrupted.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let marker = prefix.join("complete");
    if !marker.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        install(packages, &prefix)?;
        File::create(marker)?;
    }
    Ok(prefix)
}

fn install_from_conda(packages: &[&str], prefix: &Path) -> Result<()> {
    let is_absent = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::NotFound)
    };
    for installer in ["micromamba", "mamba", "conda"] {
        let mut command = Command::new(installer);
        command.args(["create", "--yes", "--quiet", "--override-channels"]);
        command.args(["--channel", "conda-forge", "--prefix"]).arg(prefix).args(packages);
        match run(&mut command) {
            Err(error) if is_absent(&error) => {}
            outcome => return outcome,
        }
    }
    bail!("there is no micromamba, mamba or conda to fetch them from conda-forge")
}

/// Needs no root: apt keeps its lists in our folder, and the package is only unpacked.
fn unpack_from_apt(packages: &[&str], prefix: &Path) -> Result<()> {
    let downloads = prefix.join("downloads");
    fs::create_dir_all(downloads.join("lists/partial"))?;
    let apt = |arguments: &[&str]| {
        let mut command = Command::new("apt-get");
        command.arg(format!("-oDir::State::Lists={}/lists", downloads.display()));
        command.arg(format!("-oDir::Cache={}", downloads.display()));
        run(command.args(arguments).current_dir(&downloads))
    };
    apt(&["update"])?;
    let mut outcome = Ok(());
    for package in packages {
        outcome = apt(&["download", package]);
        if outcome.is_ok() {
            break;
        }
    }
    outcome?;
    for file in fs::read_dir(&downloads)? {
        let file = file?.path();
        if file.extension().is_some_and(|extension| extension == "deb") {
            run(Command::new("dpkg-deb").arg("--extract").arg(file).arg(prefix))?;
        }
    }
    Ok(fs::remove_dir_all(downloads)?)
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{log}");
    Ok(())
}
