//! A provisioner that is pointed at another account or region than its storage is in.

use aws_simulator::{Account, Action, DEFAULT_ACCOUNT, Fault, REGION, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Replica, text, until};

use super::QUICK;
use crate::{fixture::Rig, service};

const PLACE: &str = "provisioner-lib/place";
const OTHER_ACCOUNT: &str = "222222222222";
const OTHER_REGION: &str = "eu-west-1";

impl Rig {
    async fn run_in(&self, account: &Account, region: &str) -> Replica {
        let mut command = self.program(&QUICK);
        self.launch(Account::isolate(&mut command, account.env()).args(["--aws-region", region]))
            .await
    }

    /// Waits for a Warning that names both places.
    pub async fn warns_of(&self, object: &str, reason: &str, [made, pointed]: [&str; 2]) {
        let event = self.event(object, reason, pointed).await;
        assert!(event["type"] == "Warning" && text(&event["message"]).contains(made), "{event}");
    }
}

/// A simulator has one region, so a second stands for the same account in another.
fn other_region() -> Simulator {
    Simulator::start(service::config()).unwrap()
}

fn recorded_place(pv: &Value) -> Value {
    let stamp: Value = text(&pv["metadata"]["annotations"][PLACE]).parse().unwrap();
    assert_eq!(stamp["storageId"], pv["spec"]["csi"]["volumeHandle"]);
    stamp["place"].clone()
}

fn changes(account: &Account) -> usize {
    account.count(service::CREATE).calls + account.count(service::DELETE).calls
}

/// Leaves a deletion, a provision and a clean-up to a replica that `misdirect` starts, and then to
/// one that `redirect` starts.
async fn work_waits(
    rig: &Rig,
    class: Value,
    (elsewhere, places): (&Account, [&str; 2]),
    misdirect: impl AsyncFnOnce() -> Replica,
    redirect: impl AsyncFnOnce() -> Replica,
) {
    let replica = rig.run().await;
    let pv = rig.order("released", class.clone(), json!({})).await;
    let released = rig.storage_of("released").await;
    rig.journal_emptied().await;
    let waiting = rig.order_unanswered("waiting", class.clone(), json!({})).await;
    let unwanted = rig.order_unanswered("unwanted", class, json!({})).await;
    rig.halt(replica).await;
    for claim in ["released", "unwanted"] {
        rig.remove(Kind::CLAIM, claim).await;
    }

    let replica = misdirect().await;
    // Ten failures would make an entry unresolved, but this is a wait.
    until("a dozen tries to clean up", async || {
        let has_pv = rig.get(Kind::VOLUME, &pv).await.is_some();
        let open = rig.journal().await.iter().filter(|entry| entry["state"] == "open").count();
        assert_eq!((has_pv, open, changes(elsewhere)), (true, 2, 0), "PV, open entries, calls");
        replica.log().matches("ProvisioningCleanupFailed").count() >= 12
    })
    .await;
    rig.warns_of(&pv, "VolumeFailedDelete", places).await;
    rig.warns_of("waiting", "ProvisioningFailed", places).await;
    rig.warns_of("unwanted", "ProvisioningCleanupFailed", places).await;
    rig.halt(replica).await;

    let _replica = redirect().await;
    assert_eq!(rig.storage_of("waiting").await, waiting);
    rig.gone(Kind::VOLUME, &pv).await;
    rig.storage_gone(&released).await;
    rig.storage_gone(&unwanted).await;
    rig.journal_emptied().await;
    assert_eq!((service::existing(&rig.aws), changes(elsewhere)), (vec![waiting], 0));
}

#[tokio::test]
async fn work_waits_while_the_credentials_are_another_accounts() {
    let rig = Rig::new().await;
    let other = rig.aws.account(OTHER_ACCOUNT);
    let misdirect = async || rig.run_in(&other, REGION).await;
    let elsewhere = (&other, [DEFAULT_ACCOUNT, OTHER_ACCOUNT]);
    work_waits(&rig, json!({}), elsewhere, misdirect, async || rig.run().await).await;
}

#[tokio::test]
async fn work_waits_while_the_region_is_another() {
    let (rig, other) = (Rig::new().await, other_region());
    let misdirect = async || rig.run_in(&other, OTHER_REGION).await;
    let elsewhere = (&*other, [REGION, OTHER_REGION]);
    work_waits(&rig, json!({}), elsewhere, misdirect, async || rig.run().await).await;
}

#[tokio::test]
async fn work_waits_while_the_class_secret_is_another_accounts() {
    let rig = Rig::new().await;
    let other = rig.aws.account(OTHER_ACCOUNT);
    let keys = |of: &Account| json!({"stringData": {"accessKeyId": of.access_key(), "secretAccessKey": of.secret_key()}});
    rig.create(Kind::SECRET, "keys", keys(&rig.aws)).await;
    let class = json!({"parameters": {
        "csi.storage.k8s.io/provisioner-secret-name": "keys",
        "csi.storage.k8s.io/provisioner-secret-namespace": rig.name(),
    }});
    let run_with = async |account: &Account| {
        rig.patch(Kind::SECRET, "keys", keys(account)).await;
        rig.run().await
    };
    let (misdirect, redirect) =
        (async || run_with(&other).await, async || run_with(&rig.aws).await);
    work_waits(&rig, class, (&other, [DEFAULT_ACCOUNT, OTHER_ACCOUNT]), misdirect, redirect).await;
}

#[tokio::test]
async fn entries_and_pvs_record_where_they_were_made() {
    let rig = Rig::new().await;
    let _replica = rig.run().await;
    rig.order_unanswered("data", json!({}), json!({})).await;
    let place = json!({"account": DEFAULT_ACCOUNT, "region": REGION});
    assert_eq!(rig.journal().await[0]["place"], place);
    rig.aws.clear_faults();
    assert_eq!(recorded_place(&rig.bound("data").await), place);
}

#[tokio::test]
async fn without_sts_claims_bind_and_are_deleted_and_only_the_region_is_recorded() {
    let rig = Rig::new().await;
    rig.aws.inject(Action::GetCallerIdentity, Fault::lose_request());
    let _replica = rig.run().await;
    let name = rig.order("data", json!({}), json!({})).await;
    let (pv, id) = (rig.bound("data").await, rig.storage_of("data").await);
    rig.remove_claims().await;
    rig.gone(Kind::VOLUME, &name).await;
    rig.storage_gone(&id).await;
    assert_eq!(recorded_place(&pv), json!({"account": null, "region": REGION}));
}

#[tokio::test]
async fn a_pv_that_records_no_place_waits_for_the_region_that_it_shows() {
    let (rig, other) = (Rig::new().await, other_region());
    let id = service::seed(&rig.aws);
    let pv = rig.released_pv("stock", &id, json!({})).await;
    let replica = rig.run_in(&other, OTHER_REGION).await;
    tokio::select! {
        () = rig.warns_of(&pv, "VolumeFailedDelete", [REGION, OTHER_REGION]) => {}
        () = rig.gone(Kind::VOLUME, &pv) => panic!("the PV has gone, and {id} has not"),
    }
    rig.halt(replica).await;

    let _replica = rig.run().await;
    rig.gone(Kind::VOLUME, &pv).await;
    rig.storage_gone(&id).await;
}

#[tokio::test]
async fn a_pv_that_records_no_place_says_so_if_its_storage_is_not_found() {
    let rig = Rig::new().await;
    let _replica = rig.run().await;
    let [missing, present] = [(); 2].map(|()| service::seed(&rig.aws));
    service::remove(&rig.aws, &missing);
    let present = rig.released_pv("present", &present, json!({})).await;
    rig.gone(Kind::VOLUME, &present).await;
    let missing = rig.released_pv("missing", &missing, json!({})).await;
    rig.gone(Kind::VOLUME, &missing).await;

    assert_eq!(rig.event(&missing, "StorageNotFound", "").await["type"], "Warning");
    assert!(rig.events(&present).await.iter().all(|event| event["type"] == "Normal"));
}

#[tokio::test]
async fn a_pv_of_a_closed_account_is_let_go_by_retaining_and_deleting_it() {
    let rig = Rig::new().await;
    let closed = rig.aws.account(OTHER_ACCOUNT);
    let replica = rig.run_in(&closed, REGION).await;
    let pv = rig.order("data", json!({}), json!({})).await;
    rig.bound("data").await;
    rig.journal_emptied().await;
    rig.halt(replica).await;

    let _replica = rig.run().await;
    rig.remove_claims().await;
    tokio::select! {
        () = rig.warns_of(&pv, "VolumeFailedDelete", [OTHER_ACCOUNT, DEFAULT_ACCOUNT]) => {}
        () = rig.gone(Kind::VOLUME, &pv) => panic!("the PV has gone by itself"),
    }
    rig.patch(Kind::VOLUME, &pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .await;
    rig.remove(Kind::VOLUME, &pv).await;
    assert_eq!((changes(&rig.aws), service::existing(&closed).len()), (0, 1));
}
