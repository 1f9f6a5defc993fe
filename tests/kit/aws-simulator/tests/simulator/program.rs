//! The program, and the routes that no SDK here calls.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use serde_json::Value;

use crate::support::Aws;

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_aws-simulator"))
}

fn get(endpoint: &str, path: &str, key: &str) -> String {
    let mut stream = TcpStream::connect(endpoint.strip_prefix("http://").unwrap()).unwrap();
    write!(
        stream,
        "GET {path} HTTP/1.0\r\nAuthorization: AWS4-HMAC-SHA256 Credential={key}/\r\n\r\n"
    )
    .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.split_once("\r\n\r\n").unwrap().1.to_owned()
}

#[test]
fn the_program_prints_its_environment_and_serves_its_status() {
    let flags =
        "--time-scale 0 --switch gp3-raises-low-iops --rate CreateVolume=1:1 --file-systems 3";
    let mut running =
        Running(program().args(flags.split(' ')).stdout(Stdio::piped()).spawn().unwrap());
    let lines = BufReader::new(running.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let env: HashMap<_, _> = lines
        .map_while(|line| {
            line.strip_prefix("export ")?
                .split_once('=')
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
        })
        .collect();
    let get = |path| get(&env["AWS_ENDPOINT_URL"], path, &env["AWS_ACCESS_KEY_ID"]);

    assert!(
        get("/?Action=GetCallerIdentity&Version=2011-06-15")
            .contains("<Account>111111111111</Account>")
    );
    let create = "/?Action=CreateVolume&AvailabilityZone=us-east-1a&Size=1&VolumeType=gp3&Iops=1";
    assert!(get(create).contains("<iops>3000</iops>"));
    assert!(get(create).contains("RequestLimitExceeded"));
    let status: Value = serde_json::from_str(&get("/status")).unwrap();
    let account = &status["accounts"]["111111111111"];
    assert_eq!(account["total"]["calls"], 3);
    assert_eq!(account["actions"]["CreateVolume"]["throttled"], 1);
    assert_eq!(account["volumes"][0]["state"], "creating");
    assert_eq!(account["file_systems"].as_array().unwrap().len(), 3);
}

#[test]
fn a_caller_needs_no_permission_to_ask_who_it_is() {
    let aws = Aws::new();
    aws.allow_only(&[]);
    let path = "/?Action=GetCallerIdentity&Version=2011-06-15";
    assert!(get(&aws.endpoint(), path, &aws.access_key()).contains("<Account>111111111111<"));
}

#[test]
fn the_program_says_why_it_cannot_start() {
    let aws = Aws::new();
    let endpoint = aws.endpoint();
    let taken = endpoint.rsplit(':').next().unwrap();
    for (flag, value, cause) in [
        ("--port", taken, "in use"),
        ("--time-scale", "NaN", "time scale"),
        ("--switch", "short-page", "short-pages"),
        ("--rate", "Fly=1:1", "Fly is not a simulated action"),
        ("--rival", "CreateVolume=-1", "from 0 up"),
    ] {
        let output = program().args([flag, value]).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}
