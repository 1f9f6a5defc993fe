//! A provisioner that asks the test what to do. Its storage lives in the test's process, and so
//! survives `kill -9` as a cloud's would.
//!
//! Each call is a connection: the call goes out as a line of JSON, and orders come back until one
//! of them ends it.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use clap::Parser;
use provisioner_lib::{
    Abandoned, Attachment, Capabilities, Controller, Error, Options, ProvisionRequest,
    ProvisionedVolume, Provisioner, Resize, ResizeProgress, Resized, Secret, Volume,
    k8s_openapi::api::core::v1::CSIPersistentVolumeSource, parse_duration, shutdown_signal,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    scripted: Scripted,
    #[arg(long)]
    additional_name: Option<String>,
    /// Kills whichever task logs these words
    #[arg(long)]
    panic_on_log: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Scripted {
    #[arg(long)]
    test_port: u16,
    #[arg(long)]
    driver: String,
    #[arg(long, value_delimiter = ',')]
    able: Vec<String>,
    #[arg(long, default_value = "0", value_parser = parse_duration)]
    lag: Duration,
    #[arg(long)]
    revision: Option<String>,
}

/// What a call was handed.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Request(&'a ProvisionRequest),
    Volume(&'a ProvisionedVolume),
}

impl Subject<'_> {
    fn describe(self) -> Value {
        match self {
            Self::Request(request) => json!({
                "volume": request.volume_name(),
                "generation": request.generation(),
                "isReplay": request.is_replay(),
                "claim": request.claim(),
                "class": request.class(),
                "node": request.node(),
                "topologies": request.topologies(),
                "source": request.source(),
                "attributes": request.attributes_class(),
                "checkpoint": request.checkpoint(),
                "secret": request.secret().map(Secret::expose),
            }),
            Self::Volume(volume) => json!({
                "volume": volume.name(),
                "pv": volume.pv(),
                "class": volume.class(),
                "secret": volume.secret().map(Secret::expose),
            }),
        }
    }
}

impl Scripted {
    async fn call(&self, method: &str, subject: Subject<'_>) -> Result<Value, Error> {
        self.call_with(method, subject, Value::Null).await
    }

    async fn call_with(
        &self,
        method: &str,
        subject: Subject<'_>,
        wish: Value,
    ) -> Result<Value, Error> {
        let mut test = BufReader::new(TcpStream::connect(("127.0.0.1", self.test_port)).await?);
        let mut message = subject.describe();
        message["wish"] = wish;
        message["method"] = method.into();
        message["process"] = std::process::id().into();
        loop {
            test.write_all(format!("{message}\n").as_bytes()).await?;
            let mut line = String::new();
            test.read_line(&mut line).await?;
            let (order, argument): (String, Value) = serde_json::from_str(&line)?;
            let text = argument.as_str().unwrap_or_default();
            message = match (order.as_str(), subject) {
                ("return", _) => return Ok(argument),
                ("fail", _) => return Err(error(text)),
                ("confirm", Subject::Request(request)) => json!(request.confirm().await?),
                ("confirm", Subject::Volume(volume)) => json!(volume.confirm().await?),
                ("is_held", Subject::Request(request)) => json!(request.is_held(text).await?),
                ("withdrawn", Subject::Request(request)) => json!(request.withdrawn().await),
                ("checkpoint", Subject::Request(request)) => {
                    json!(
                        request
                            .save_checkpoint(|checkpoint| checkpoint.storage_id = Some(text.into()))
                            .await?
                    )
                }
                _ => panic!("ordered to {order}"),
            };
        }
    }

    fn is_able(&self, ability: &str) -> bool {
        self.able.iter().any(|able| able == ability)
    }

    async fn agrees(&self, method: &str, subject: Subject<'_>) -> Result<bool, Error> {
        Ok(!self.is_able("veto") || self.call(method, subject).await.is_ok())
    }
}

fn error(kind: &str) -> Error {
    let message = format!("the script says {kind}");
    match kind {
        "invalid" => Error::invalid(message),
        "retry" => Error::retry(message),
        "wait" => Error::wait(message),
        "cool-down" => Error::wait(message).retry_after(Duration::from_millis(50)),
        "begun" => Error::wait(message).progress(ResizeProgress::Begun),
        "not begun" => Error::wait(message)
            .progress(ResizeProgress::NotBegun)
            .retry_after(Duration::from_hours(1)),
        "reschedule" => Error::reschedule(message),
        "not mine" => Error::not_mine(message),
        _ => Error::unknown(message),
    }
}

impl Provisioner for Scripted {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let made = self.call("provision", Subject::Request(request)).await?;
        let volume_handle = made["id"].as_str().unwrap_or_default().into();
        let source = CSIPersistentVolumeSource {
            driver: self.driver.clone(),
            volume_handle,
            ..Default::default()
        };
        let volume = Volume::new(source)
            .bytes(made["bytes"].as_u64().unwrap_or(request.claim().bytes))
            .label("made-by", made["label"].as_str().unwrap_or("scripted"))
            .annotation("pv.kubernetes.io/provisioned-by", "overruled");
        Ok(request.topologies().iter().take(1).fold(volume, Volume::reachable_from))
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        self.call("delete", Subject::Volume(volume)).await.map(drop)
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        Ok(
            match self
                .call("abandon", Subject::Request(request))
                .await?
                .as_str()
                .unwrap_or_default()
            {
                "removed" => Abandoned::Removed,
                "absent" => Abandoned::Absent,
                reason => Abandoned::CannotTell(reason.into()),
            },
        )
    }

    async fn attach(
        &self,
        volume: &ProvisionedVolume,
        to: &Attachment,
    ) -> Result<BTreeMap<String, String>, Error> {
        self.call_with("attach", Subject::Volume(volume), json!(to.node_id)).await?;
        Ok([("devicePath".into(), "/dev/scripted".into())].into())
    }

    async fn detach(&self, volume: &ProvisionedVolume, from: &Attachment) -> Result<(), Error> {
        self.call_with("detach", Subject::Volume(volume), json!(from.node_id)).await.map(drop)
    }

    async fn resize(&self, volume: &ProvisionedVolume, resize: &Resize) -> Result<Resized, Error> {
        let wish = json!({"bytes": resize.bytes, "class": resize.attributes_class});
        let done = self.call_with("resize", Subject::Volume(volume), wish).await?;
        Ok(Resized::new(done["bytes"].as_u64().or(resize.bytes).unwrap_or(0))
            .needs_node(done["needsNode"] == true))
    }

    async fn refresh(&self, volume: &ProvisionedVolume) -> Result<BTreeMap<String, String>, Error> {
        self.call("refresh", Subject::Volume(volume)).await?;
        Ok([("example.com/refreshed".into(), "yes".into())].into())
    }

    fn capabilities(&self) -> Capabilities {
        let plain = Capabilities::default().visibility_lag(self.lag);
        let plain = self.revision.iter().fold(plain, Capabilities::revision);
        self.able.iter().fold(plain, |able, ability| match ability.as_str() {
            "block" => able.block_mode(),
            "sources" => able.snapshots().clones(),
            "attributes" => able.attributes_classes(),
            "metadata" => able.claim_metadata().node_labels().node_annotations(),
            "zones" => able.topology_keys([format!("{}/zone", self.driver)]),
            "attach" => able.attachment(),
            "parallel" => able.parallel_attachments(),
            "resize" => able.expansion().modification().modifier_annotations(["example.com/iops"]),
            "csi" => able.csi_driver(&self.driver).csi_topology(),
            _ => able,
        })
    }

    async fn should_provision(&self, request: &ProvisionRequest) -> Result<bool, Error> {
        self.agrees("should_provision", Subject::Request(request)).await
    }

    async fn should_delete(&self, volume: &ProvisionedVolume) -> Result<bool, Error> {
        self.agrees("should_delete", Subject::Volume(volume)).await
    }
}

fn install_tripwire(words: String) {
    let fields = tracing_subscriber::fmt::format::debug_fn(move |line, _, value| {
        let text = format!("{value:?} ");
        assert!(!text.contains(&words), "tripped");
        line.write_str(&text)
    });
    tracing_subscriber::fmt().with_writer(std::io::stderr).fmt_fields(fields).init();
}

#[tokio::main]
async fn main() -> ExitCode {
    let Flags { scripted, additional_name, panic_on_log, options } = Flags::parse();
    panic_on_log.into_iter().for_each(install_tripwire);
    options.logging.init();
    let builder = Controller::builder(scripted.driver.clone(), scripted).options(options);
    let builder =
        additional_name.into_iter().fold(builder, |builder, name| builder.additional_name(name));
    if let Err(error) = builder.run(shutdown_signal()).await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
