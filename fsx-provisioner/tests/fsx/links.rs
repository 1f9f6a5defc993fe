//! Links to S3.

use std::time::Duration;

use aws_simulator::{Action, Config, Fault, LinkLifecycle, Request, Stage};
use serde_json::{Value, json};
use testbed::{Kind, until};
use tokio::time::Instant;

use crate::fixture::*;

const CREATE: Action = Action::CreateDataRepositoryAssociation;
const DELETE: Action = Action::DeleteDataRepositoryAssociation;
const DESCRIBE: Action = Action::DescribeDataRepositoryAssociations;
const TWO_LINKS: &str = "
- fileSystemPath: /in
  dataRepositoryPath: s3://corpus
  batchImportMetaDataOnCreate: true
  importedFileChunkSize: 2048
  s3: {autoImportPolicy: {events: [NEW, CHANGED]}}
- fileSystemPath: /out
  dataRepositoryPath: s3://results/${pvc.namespace}/${pvc.name}
  s3:
    autoExportPolicy:
      events: [NEW]
";
const QUICK_RETRIES: [&str; 2] = ["--retry-interval-start=100ms", "--retry-interval-max=1s"];

pub fn linked(links: &str) -> Value {
    json!({"deploymentType": "PERSISTENT_2", "perUnitStorageThroughput": "125", "dataRepositoryAssociations": links})
}

async fn set_up(fixture: &Fixture) {
    [CREATE, DELETE, DESCRIBE].into_iter().for_each(|action| fixture.aws.allow(action));
    fixture.set_class(linked(TWO_LINKS)).await;
}

fn states(fixture: &Fixture) -> Vec<LinkLifecycle> {
    fixture.aws.links().iter().map(|link| link.lifecycle).collect()
}

#[tokio::test]
async fn the_pv_waits_for_every_link_and_a_kill_at_each_step_makes_nothing_twice() {
    both_ways(async |fixture| {
        set_up(&fixture).await;
        let aws = &fixture.aws;
        aws.hold(Stage::Linking);
        let lost = aws.inject(CREATE, Fault::lose_request());
        let replica = fixture.start(&[]).await;
        let volume = fixture.ask("data").await;
        until("a link to be asked for", async || lost.hits() > 0).await;
        fixture.crash(replica).await;
        lost.clear();

        let silence = aws.inject(CREATE, Fault::hold_reply().times(1));
        let replica = fixture.start(&[]).await;
        until("the first link", async || silence.hits() == 1).await;
        fixture.crash(replica).await;
        aws.advance(Duration::from_hours(1));

        let replica = fixture.start(&[]).await;
        fixture.event("data", "CreatingLink", "link 1 of 2, /in/ to s3://corpus/").await;
        aws.finish(&aws.links()[0].id);
        fixture.event("data", "CreatingLink", "link 2 of 2, /out/").await;
        fixture.crash(replica).await;
        aws.advance(Duration::from_hours(1));

        let second = aws.links()[1].id.clone();
        aws.change_link(&second, |link| {
            (link.lifecycle, link.failure) =
                (LinkLifecycle::Misconfigured, Some("no access".into()));
        });
        let _replica = fixture.start(&[]).await;
        fixture.event("data", "LinkUnhealthy", "MISCONFIGURED: no access").await;
        assert_eq!(fixture.get(Kind::VOLUME, &volume).await, None);
        aws.change_link(&second, |link| link.lifecycle = LinkLifecycle::Available);
        fixture.binds_once(&volume).await;

        let [input, output] = &aws.links()[..] else { panic!("{:?}", aws.links()) };
        assert!(input.imports_existing && !output.imports_existing);
        assert_eq!(
            json!([
                input.chunk_mib,
                input.import_events,
                input.export_events,
                output.export_events
            ]),
            json!([2048, ["NEW", "CHANGED"], [], ["NEW"]])
        );
        assert_eq!(output.data_repository_path, format!("s3://results/{}/data/", fixture.name()));
        assert_eq!(output.tags["CSIVolumeName"], volume);
        assert_eq!(fixture.calls(CREATE) - lost.hits(), 2);

        fixture.remove_claims().await;
        fixture.gone(Kind::VOLUME, &volume).await;
        assert!(aws.file_systems().is_empty());
        assert!(aws.log().iter().all(|call| call.params.get("DeleteDataInFileSystem").is_none()));
    })
    .await;
}

#[tokio::test]
async fn a_denied_or_failed_link_costs_no_second_file_system() {
    both_ways(async |fixture| {
        set_up(&fixture).await;
        let aws = &fixture.aws;
        [CREATE, DELETE, DESCRIBE].into_iter().for_each(|action| aws.deny(action));
        aws.fail_next_links(1, "no such bucket");
        let _replica = fixture.start(&QUICK_RETRIES).await;
        let volume = fixture.ask("data").await;
        fixture.event("data", "ProvisioningFailed", "until links can be described").await;
        assert_eq!(fixture.calls(Action::CreateFileSystem), 0);

        aws.allow(DESCRIBE);
        fixture.event("data", "ProvisioningFailed", "is kept, but lacks link 1 of 2").await;
        aws.allow(CREATE);
        fixture.event("data", "LinkFailed", "no such bucket").await;
        fixture.event("data", "ProvisioningFailed", "fsx:DeleteDataRepositoryAssociation").await;
        aws.allow(DELETE);
        fixture.binds_once(&volume).await;
        assert_eq!(states(&fixture), [LinkLifecycle::Available; 2]);
        assert_eq!(fixture.calls(Action::DeleteFileSystem), 0);
    })
    .await;
}

#[tokio::test]
async fn a_claim_that_goes_while_it_is_linked_leaves_nothing() {
    both_ways(async |fixture| {
        set_up(&fixture).await;
        fixture.aws.hold(Stage::Linking);
        let _replica = fixture.start(&[]).await;
        fixture.ask("data").await;
        fixture.event("data", "CreatingLink", "link 1 of 2").await;
        fixture.remove_claims().await;
        until("a delete", async || fixture.calls(Action::DeleteFileSystem) > 0).await;
        fixture.aws.release(Stage::Linking);
        fixture.journal_emptied().await;
        assert!(fixture.aws.file_systems().is_empty());
        assert_eq!(fixture.calls(CREATE), 1);
    })
    .await;
}

#[tokio::test]
async fn a_link_that_breaks_while_the_next_is_made_holds_the_pv_back() {
    let fixture = Fixture::new().await;
    set_up(&fixture).await;
    let aws = &fixture.aws;
    aws.hold(Stage::Linking);
    let _replica = fixture.start(&[]).await;
    let volume = fixture.ask("data").await;
    fixture.event("data", "CreatingLink", "link 1 of 2").await;
    let first = aws.links()[0].id.clone();
    aws.finish(&first);
    fixture.event("data", "CreatingLink", "link 2 of 2").await;
    aws.change_link(&first, |link| link.lifecycle = LinkLifecycle::Misconfigured);
    aws.release(Stage::Linking);
    fixture.event("data", "LinkUnhealthy", "link 1 of 2").await;
    assert_eq!(fixture.get(Kind::VOLUME, &volume).await, None);
    aws.change_link(&first, |link| link.lifecycle = LinkLifecycle::Available);
    fixture.binds_once(&volume).await;
}

#[tokio::test]
async fn a_broken_rule_is_refused_before_any_call() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let nested = TWO_LINKS.replace("/out", "/in/out");
    fixture.claim_with("nested", linked(&nested), sized("1200Gi")).await;
    fixture
        .event("nested", "ProvisioningFailed", "dataRepositoryAssociations: the fileSystemPaths")
        .await;
    assert_eq!(fixture.calls(Action::CreateFileSystem) + fixture.calls(DESCRIBE), 0);
}

#[tokio::test]
async fn fifty_claims_with_two_links_share_their_polls() {
    const POLL: Duration = Duration::from_millis(300);
    let fixture = Fixture::with(Config::scaled(100.0)).await;
    set_up(&fixture).await;
    fixture.claims(50, fixture.name(), sized("1200Gi")).await;
    let rates = "--aws-rate=CreateFileSystem=100:10,CreateDataRepositoryAssociation=100:10";
    let _replica = fixture.start(&["--poll-interval=300ms", rates]).await;
    let began = Instant::now();
    fixture.all_bound(50).await;

    let polls = began.elapsed().div_duration_f64(POLL).ceil() as usize;
    println!("{:?} in {polls} polls", fixture.aws.counts());
    assert_eq!((fixture.calls(Action::CreateFileSystem), fixture.calls(CREATE)), (50, 100));
    // The listing and the check of the permission come on top, and the latter at most once a claim.
    let is_poll = |call: &&Request| call.params.get("Filters.1.Name").is_some();
    assert!(fixture.aws.requests(DESCRIBE).iter().filter(is_poll).count() <= polls);
    assert!(fixture.aws.total().calls <= 150 * 3 / 2 + 2 * polls, "{:?}", fixture.aws.total());
    assert_eq!(states(&fixture), [LinkLifecycle::Available; 100]);
    assert_eq!(fixture.warnings().await, [""; 0]);
}
