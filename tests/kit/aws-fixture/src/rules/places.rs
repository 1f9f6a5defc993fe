//! A provisioner that is pointed at another account or region than its storage is in.

use aws_simulator::{Account, Action, DEFAULT_ACCOUNT, Fault, REGION, Simulator, Stage};
use serde_json::{Value, json};
use testbed::{Kind, Replica, text, until};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::QUICK;
use crate::{AwsFixture, Service};

const PLACE: &str = "provisioner-lib/place";
const OTHER_ACCOUNT: &str = "222222222222";
const OTHER_REGION: &str = "eu-west-1";

impl<S: Service> AwsFixture<S> {
    async fn run_in(&self, account: &Account, region: &str) -> Replica {
        let mut command = self.command(&QUICK);
        self.launch(Account::isolate(&mut command, account.env()).args(["--aws-region", region]))
            .await
    }
}

/// A simulator has one region, so a second stands for the same account in another.
fn other_region<S: Service>() -> Simulator {
    Simulator::start(S::config()).unwrap()
}

fn recorded_place(pv: &Value) -> Value {
    let stamp: Value = text(&pv["metadata"]["annotations"][PLACE]).parse().unwrap();
    assert_eq!(stamp["storageId"], pv["spec"]["csi"]["volumeHandle"]);
    stamp["place"].clone()
}

fn changes<S: Service>(account: &Account) -> usize {
    account.count(S::CREATE).calls + account.count(S::DELETE).calls
}

/// Leaves a deletion, a provision and a clean-up to a replica that `misdirect` starts, and then to
/// one that `redirect` starts.
async fn work_waits<S: Service>(
    fixture: &AwsFixture<S>,
    class: Value,
    (elsewhere, places): (&Account, [&str; 2]),
    misdirect: impl AsyncFnOnce() -> Replica,
    redirect: impl AsyncFnOnce() -> Replica,
) {
    let replica = fixture.run().await;
    let pv = fixture.order("released", class.clone(), json!({})).await;
    let released = fixture.storage_of("released").await;
    fixture.journal_emptied().await;
    let waiting = fixture.order_unanswered("waiting", class.clone(), json!({})).await;
    let unwanted = fixture.order_unanswered("unwanted", class, json!({})).await;
    fixture.crash(replica).await;
    for claim in ["released", "unwanted"] {
        fixture.remove(Kind::CLAIM, claim).await;
    }

    let replica = misdirect().await;
    // Ten failures would make an entry unresolved, but this is a wait.
    until("a dozen tries to clean up", async || {
        let has_pv = fixture.get(Kind::VOLUME, &pv).await.is_some();
        let open = fixture.journal().await.iter().filter(|entry| entry["state"] == "open").count();
        assert_eq!(
            (has_pv, open, changes::<S>(elsewhere)),
            (true, 2, 0),
            "PV, open entries, calls"
        );
        replica.log().matches("ProvisioningCleanupFailed").count() >= 12
    })
    .await;
    fixture.warns_of(&pv, "VolumeFailedDelete", places).await;
    fixture.warns_of("waiting", "ProvisioningFailed", places).await;
    fixture.warns_of("unwanted", "ProvisioningCleanupFailed", places).await;
    fixture.crash(replica).await;

    let _replica = redirect().await;
    assert_eq!(fixture.storage_of("waiting").await, waiting);
    fixture.gone(Kind::VOLUME, &pv).await;
    fixture.storage_gone(&released).await;
    fixture.storage_gone(&unwanted).await;
    fixture.journal_emptied().await;
    assert_eq!((S::existing(&fixture.aws), changes::<S>(elsewhere)), (vec![waiting], 0));
}

pub async fn work_waits_while_the_credentials_are_another_accounts<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let other = fixture.aws.account(OTHER_ACCOUNT);
    let misdirect = async || fixture.run_in(&other, REGION).await;
    let elsewhere = (&other, [DEFAULT_ACCOUNT, OTHER_ACCOUNT]);
    work_waits(&fixture, json!({}), elsewhere, misdirect, async || fixture.run().await).await;
}

pub async fn work_waits_while_the_region_is_another<S: Service>() {
    let (fixture, other) = (AwsFixture::<S>::new().await, other_region::<S>());
    let misdirect = async || fixture.run_in(&other, OTHER_REGION).await;
    let elsewhere = (&*other, [REGION, OTHER_REGION]);
    work_waits(&fixture, json!({}), elsewhere, misdirect, async || fixture.run().await).await;
}

pub async fn work_waits_while_the_class_secret_is_another_accounts<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let other = fixture.aws.account(OTHER_ACCOUNT);
    let keys = |of: &Account| json!({"stringData": {"accessKeyId": of.access_key(), "secretAccessKey": of.secret_key()}});
    fixture.create(Kind::SECRET, "keys", keys(&fixture.aws)).await;
    let class = json!({"parameters": {
        "csi.storage.k8s.io/provisioner-secret-name": "keys",
        "csi.storage.k8s.io/provisioner-secret-namespace": fixture.name(),
    }});
    let run_with = async |account: &Account| {
        fixture.patch(Kind::SECRET, "keys", keys(account)).await;
        fixture.run().await
    };
    let (misdirect, redirect) =
        (async || run_with(&other).await, async || run_with(&fixture.aws).await);
    work_waits(&fixture, class, (&other, [DEFAULT_ACCOUNT, OTHER_ACCOUNT]), misdirect, redirect)
        .await;
}

pub async fn entries_and_pvs_record_where_they_were_made<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let _replica = fixture.run().await;
    fixture.order_unanswered("data", json!({}), json!({})).await;
    let place = json!({"account": DEFAULT_ACCOUNT, "region": REGION});
    assert_eq!(fixture.journal().await[0]["place"], place);
    fixture.aws.clear_faults();
    assert_eq!(recorded_place(&fixture.bound("data").await), place);
}

pub async fn without_sts_claims_bind_and_are_deleted_and_only_the_region_is_recorded<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    fixture.aws.inject(Action::GetCallerIdentity, Fault::lose_request());
    let _replica = fixture.run().await;
    let name = fixture.order("data", json!({}), json!({})).await;
    let (pv, id) = (fixture.bound("data").await, fixture.storage_of("data").await);
    fixture.remove_claims().await;
    fixture.gone(Kind::VOLUME, &name).await;
    fixture.storage_gone(&id).await;
    assert_eq!(recorded_place(&pv), json!({"account": null, "region": REGION}));
}

pub async fn a_pv_that_records_no_place_waits_for_the_region_that_it_shows<S: Service>() {
    let (fixture, other) = (AwsFixture::<S>::new().await, other_region::<S>());
    let id = S::seed(&fixture.aws);
    let pv = fixture.released_pv("stock", &id, json!({})).await;
    let replica = fixture.run_in(&other, OTHER_REGION).await;
    tokio::select! {
        () = fixture.warns_of(&pv, "VolumeFailedDelete", [REGION, OTHER_REGION]) => {}
        () = fixture.gone(Kind::VOLUME, &pv) => panic!("the PV has gone, and {id} has not"),
    }
    fixture.crash(replica).await;

    let _replica = fixture.run().await;
    fixture.gone(Kind::VOLUME, &pv).await;
    fixture.storage_gone(&id).await;
}

pub async fn a_pv_that_records_no_place_says_so_if_its_storage_is_not_found<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let _replica = fixture.run().await;
    let [missing, present] = [(); 2].map(|()| S::seed(&fixture.aws));
    S::remove(&fixture.aws, &missing);
    let present = fixture.released_pv("present", &present, json!({})).await;
    fixture.gone(Kind::VOLUME, &present).await;
    let missing = fixture.released_pv("missing", &missing, json!({})).await;
    fixture.gone(Kind::VOLUME, &missing).await;

    assert_eq!(fixture.event(&missing, "StorageNotFound", "").await["type"], "Warning");
    assert!(fixture.events(&present).await.iter().all(|event| event["type"] == "Normal"));
}

pub async fn a_pv_of_a_closed_account_is_let_go_by_retaining_and_deleting_it<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let closed = fixture.aws.account(OTHER_ACCOUNT);
    let replica = fixture.run_in(&closed, REGION).await;
    let pv = fixture.order("data", json!({}), json!({})).await;
    fixture.bound("data").await;
    fixture.journal_emptied().await;
    fixture.crash(replica).await;

    let _replica = fixture.run().await;
    fixture.remove_claims().await;
    tokio::select! {
        () = fixture.warns_of(&pv, "VolumeFailedDelete", [OTHER_ACCOUNT, DEFAULT_ACCOUNT]) => {}
        () = fixture.gone(Kind::VOLUME, &pv) => panic!("the PV has gone by itself"),
    }
    fixture
        .patch(Kind::VOLUME, &pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .await;
    fixture.remove(Kind::VOLUME, &pv).await;
    assert_eq!((changes::<S>(&fixture.aws), S::existing(&closed).len()), (0, 1));
}

/// Leaves an entry that has its storage's id, but no account. Returns the PV's name and that id.
async fn begun_without_sts<S: Service>(fixture: &AwsFixture<S>) -> (String, String) {
    fixture.aws.inject(Action::GetCallerIdentity, Fault::lose_request());
    fixture.aws.hold(Stage::Creating);
    let replica = fixture.run().await;
    let pv = fixture.order("data", json!({}), json!({})).await;
    let id = fixture.journaled(&pv).await;
    fixture.crash(replica).await;
    (pv, id)
}

pub async fn a_clean_up_that_records_no_account_says_so_if_its_storage_is_not_found<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let (pv, _) = begun_without_sts(&fixture).await;
    fixture.remove_claims().await;
    let _replica = fixture.run_in(&fixture.aws.account(OTHER_ACCOUNT), REGION).await;
    fixture.journal_emptied().await;
    assert_eq!(fixture.event(&pv, "StorageNotFound", "").await["type"], "Warning");
}

pub async fn a_replay_that_records_no_account_names_the_storage_that_it_gives_up<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let (_, id) = begun_without_sts(&fixture).await;
    fixture.aws.release(Stage::Creating);
    let _replica = fixture.run_in(&fixture.aws.account(OTHER_ACCOUNT), REGION).await;
    assert_ne!(fixture.storage_of("data").await, id);
    assert_eq!(fixture.event("data", "StorageNotFound", &id).await["type"], "Warning");
}

/// A Pod Identity agent that hands out the credentials of whichever account is named.
async fn agent(aws: &Account, account: watch::Receiver<&'static str>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("http://{}/", listener.local_addr().unwrap());
    let host = aws.endpoint().replace("http://", "");
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let _ = client.read(&mut [0; 4096]).await;
            let mut server = TcpStream::connect(&host).await.unwrap();
            let path = format!("/credentials/{}", *account.borrow());
            let head = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
            server.write_all(head.as_bytes()).await.unwrap();
            let _ = io::copy(&mut server, &mut client).await;
        }
    });
    uri
}

/// Starts a replica, and returns with it what gives it another account's credentials.
async fn run_with_agent<S: Service>(fixture: &AwsFixture<S>) -> (Replica, impl Fn(&'static str)) {
    let (association, account) = watch::channel(DEFAULT_ACCOUNT);
    let mut command = fixture.command(&QUICK);
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent(&fixture.aws, account).await);
    let repoint = move |account| {
        association.send_replace(account);
        fixture.aws.expire_credentials();
    };
    (fixture.launch(&mut command).await, repoint)
}

/// Deletes a bound claim once the credentials are another account's. `now` is what the Warning
/// calls that account.
async fn deletion_waits_once_repointed<S: Service>(now: &str, meanwhile: impl Fn(&Simulator)) {
    let fixture = AwsFixture::<S>::new().await;
    let (_replica, repoint) = run_with_agent(&fixture).await;
    let pv = fixture.order("data", json!({}), json!({})).await;
    let id = fixture.storage_of("data").await;

    meanwhile(&fixture.aws);
    repoint(OTHER_ACCOUNT);
    fixture.remove_claims().await;
    tokio::select! {
        () = fixture.warns_of(&pv, "VolumeFailedDelete", [DEFAULT_ACCOUNT, now]) => {}
        () = fixture.gone(Kind::VOLUME, &pv) => panic!("the PV has gone, and {id} has not"),
    }
}

pub async fn a_deletion_waits_if_a_running_replica_gets_another_accounts_credentials<S: Service>() {
    deletion_waits_once_repointed::<S>(OTHER_ACCOUNT, |_| {}).await;
}

pub async fn a_deletion_waits_if_sts_cannot_say_whose_the_new_credentials_are<S: Service>() {
    let cut_off_sts = |aws: &Simulator| {
        aws.account(OTHER_ACCOUNT).inject(Action::GetCallerIdentity, Fault::lose_request());
    };
    deletion_waits_once_repointed::<S>("account unknown", cut_off_sts).await;
}

pub async fn a_pv_never_records_the_account_of_former_credentials<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let (_replica, repoint) = run_with_agent(&fixture).await;
    fixture.order("before", json!({}), json!({})).await;
    assert_eq!(recorded_place(&fixture.bound("before").await)["account"], DEFAULT_ACCOUNT);

    repoint(OTHER_ACCOUNT);
    fixture.order("during", json!({}), json!({})).await;
    assert_ne!(recorded_place(&fixture.bound("during").await)["account"], DEFAULT_ACCOUNT);
    fixture.order("after", json!({}), json!({})).await;
    assert_eq!(recorded_place(&fixture.bound("after").await)["account"], OTHER_ACCOUNT);
}
