//! Data repository associations.

use aws_sdk_fsx::{
    operation::create_data_repository_association::builders::CreateDataRepositoryAssociationFluentBuilder,
    types::Filter,
};
use aws_simulator::{FileSystem, LinkLifecycle, Switch};
use serde_json::json;

use crate::support::*;

fn linkable(aws: &Aws) -> String {
    let lustre = Some(json!({ "DeploymentType": "SCRATCH_2" }));
    aws.add_file_system(FileSystem {
        lustre,
        version: Some("2.15".into()),
        ..FileSystem::default()
    })
}

fn link(aws: &Aws, id: &str, name: &str) -> CreateDataRepositoryAssociationFluentBuilder {
    let request = aws.fsx.create_data_repository_association().file_system_id(id);
    request.file_system_path(format!("/{name}")).data_repository_path(format!("s3://b/{name}"))
}

#[tokio::test]
async fn a_file_system_takes_eight_links_that_do_not_overlap_one_at_a_time() {
    let aws = Aws::new();
    let (id, old) = (linkable(&aws), aws.add_file_system(FileSystem::default()));
    assert_eq!(code(link(&aws, &old, "a").send().await), "UnsupportedOperation");
    for (request, outcome) in [
        (link(&aws, &id, "a").client_request_token("t"), "ok"),
        (link(&aws, &id, "a").client_request_token("t"), "ok"),
        (link(&aws, &id, "b").client_request_token("t"), "IncompatibleParameterError"),
        (link(&aws, &id, "b").file_system_path("/a/b"), "BadRequest"),
        (link(&aws, &id, "b").file_system_path("/"), "BadRequest"),
        (link(&aws, &id, "b").data_repository_path("s3://b"), "BadRequest"),
        (link(&aws, &id, "b").imported_file_chunk_size(512_001), "BadRequest"),
    ] {
        assert_eq!(code(request.send().await), outcome);
    }
    for number in 2..=9 {
        let outcome = code(link(&aws, &id, &format!("a{number}")).send().await);
        assert_eq!(outcome, if number <= 8 { "ok" } else { "ServiceLimitExceeded" });
    }
    aws.advance(25 * MINUTE);
    assert_eq!(aws.links().iter().filter(|it| it.lifecycle == LinkLifecycle::Available).count(), 2);
}

#[tokio::test]
async fn switches_decide_on_parallel_links_deletion_and_unknown_ids() {
    let refused = |is_on, code| if is_on { code } else { "ok" };
    for (is_on, aws) in Aws::either_way(Switch::FsxRefusesParallelLinks) {
        let id = linkable(&aws);
        link(&aws, &id, "a").send().await.unwrap();
        assert_eq!(code(link(&aws, &id, "b").send().await), refused(is_on, "BadRequest"));
    }
    for (is_on, aws) in Aws::either_way(Switch::FsxLinksBlockDelete) {
        let id = linkable(&aws);
        link(&aws, &id, "a").send().await.unwrap();
        let outcome = aws.fsx.delete_file_system().file_system_id(id).send().await;
        assert_eq!(code(outcome), refused(is_on, "BadRequest"));
        aws.advance(60 * MINUTE);
        assert_eq!(aws.links().len(), usize::from(is_on));
    }
    for (is_on, aws) in Aws::either_way(Switch::FsxFiltersRefuseUnknownIds) {
        let filter = Filter::builder().name("file-system-id".into()).values("fs-00000000").build();
        let outcome = aws.fsx.describe_data_repository_associations().filters(filter).send().await;
        assert_eq!(code(outcome), refused(is_on, "FileSystemNotFound"));
    }
}
