use std::env;

use prometheus::Registry;
use provisioner_lib::aws::{self, Accounts};
use tokio::process::Command;

use crate::{
    Backend, ROLE, Sts, WHO_AM_I, args,
    server::{Fault, Server},
};

#[tokio::test]
async fn bad_flags_say_what_is_wrong() {
    for (flag, cause) in [
        ("--aws-rate=5:100", "expected ACTION=RATE:BURST"),
        ("--aws-rate=CreateVolume=5", "expected RATE:BURST"),
        ("--aws-rate=CreateVolume=-1:5", "the rate must be"),
        ("--aws-attempt-timeout=", "above zero"),
        ("--aws-attempt-timeout=-5s", "above zero"),
        ("--aws-attempt-timeout=30", "such as 30s"),
    ] {
        let error = args(&[flag]).unwrap_err().to_string();
        assert!(error.contains(cause), "{flag}: {error}");
    }
    let server = Server::start().await;
    for (flag, cause) in [
        ("--aws-rate=GetCalerIdentity=1:1", r#"did you mean "GetCallerIdentity"?"#),
        ("--aws-rate=GetCallerIdentity=1:1,Fly=1:1", r#""Fly": expected one of GetCallerIdentity"#),
        ("--aws-region=US East", r#""US East" is not an AWS region"#),
    ] {
        let error = Backend::new(&server.url, &[flag]).err().unwrap().to_string();
        assert!(error.contains(cause), "{flag}: {error}");
    }
}

/// Marks the child process that the test below starts, and carries its flags.
const CHILD_FLAGS: &str = "TEST_CHILD_FLAGS";

/// The chain reads the environment, so each case runs this same test again in a process of its own.
#[tokio::test]
async fn the_standard_chain_gives_region_credentials_and_endpoint() {
    if let Ok(flags) = env::var(CHILD_FLAGS) {
        return println!(
            "{}",
            load_and_call(&flags).await.unwrap_or_else(|error| error.to_string())
        );
    }
    let server = Server::start().await;
    let region = ("AWS_REGION", "eu-west-1");
    let keys = [("AWS_ACCESS_KEY_ID", "FROMENV"), ("AWS_SECRET_ACCESS_KEY", "dummy")];
    let run = async |flags, env: &[(&str, &str)], expected| {
        let output = Command::new(env::current_exe().unwrap())
            .args(["the_standard_chain_gives", "--nocapture"])
            .env_clear()
            .envs([("AWS_ENDPOINT_URL", &*server.url), ("AWS_EC2_METADATA_DISABLED", "true")])
            .envs([("AWS_CONFIG_FILE", "/dev/null"), ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")])
            .env(CHILD_FLAGS, flags)
            .envs(env.iter().copied())
            .output();
        let output = String::from_utf8(output.await.unwrap().stdout).unwrap();
        assert!(output.contains(expected), "{expected} in {output}");
    };

    run("", &keys, "no AWS region was found").await;
    run("", &[keys[0], keys[1], ("AWS_REGION", "")], "no AWS region was found").await;
    run("", &[region], "GetCallerIdentity: no credentials").await;
    run("", &[keys[0], keys[1], region], "FROMENV in eu-west-1").await;
    run("--aws-region=us-west-2", &[keys[0], keys[1], region], "FROMENV in us-west-2").await;

    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "dummy").unwrap();
    let token = ("AWS_WEB_IDENTITY_TOKEN_FILE", token.path().to_str().unwrap());
    run("", &[region, token, ("AWS_ROLE_ARN", ROLE)], "SESSION1 in eu-west-1").await;

    let agent = format!("{}/pod-identity", server.url);
    let agent = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.as_str());
    let token = ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token.1);
    run("", &[region, agent, token], "POD in eu-west-1").await;

    server.fail([Fault::Error(500, "InternalError", "Not retried.")]);
    run("", &[keys[0], keys[1], region, ("AWS_MAX_ATTEMPTS", "5")], "Not retried.").await;
}

async fn load_and_call(flags: &str) -> Result<String, Box<dyn std::error::Error>> {
    let args = args(&flags.split_whitespace().collect::<Vec<_>>())?;
    let metrics = aws::Metrics::register(&Registry::new())?;
    let sts = Accounts::load(&args, &[WHO_AM_I], &metrics, Sts::new).await?.default_account();
    Ok(format!("{} in {}", sts.who().await?, sts.account.config().region().unwrap()))
}
