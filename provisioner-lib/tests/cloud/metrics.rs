use std::collections::HashMap;

use prometheus::{Registry, TextEncoder};
use provisioner_lib::cloud::{
    Batcher, BatcherOptions, Limiter, Metrics, Quota, Waiter, WaiterOptions,
};

use crate::secs;

#[tokio::test(start_paused = true)]
async fn helpers_share_a_registry_and_namesakes_add_up() {
    let registry = Registry::new();
    let metrics = Metrics::register(&registry).unwrap();
    let limiter = || Limiter::with_metrics(Quota::per_second(10, 1), &metrics, "create");
    let (first, second) = (limiter(), limiter());
    drop(limiter());
    first.acquire().await.throttled();
    first.acquire().await.throttled();
    second.acquire().await.accepted();

    let options = WaiterOptions::new(secs(1)).metrics(&metrics, "disks");
    let waiter = Waiter::<u8, (), ()>::batched(options, |_| async { Ok(HashMap::new()) });
    tokio::try_join!(waiter.get(1), waiter.get(2)).unwrap();
    let _watch = waiter.watch(3);

    let options = BatcherOptions::new(1).metrics(&metrics, "tags");
    let batcher = Batcher::<(), (), (), ()>::new(options, |(), _| async { Err(().into()) });
    batcher.submit((), ()).await.unwrap_err();

    let text = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
    for sample in [
        r#"limiter_calls_per_second{name="create"} 16.79"#,
        r#"calls_total{helper="limiter",name="create",outcome="throttled"} 2"#,
        r#"calls_total{helper="waiter",name="disks",outcome="ok"} 1"#,
        r#"calls_total{helper="batcher",name="tags",outcome="failed"} 1"#,
        r#"batch_size_sum{helper="waiter",name="disks"} 2"#,
        r#"wait_seconds_count{helper="waiter",name="disks"} 2"#,
        r#"waiting_callers{helper="waiter",name="disks"} 1"#,
        r#"waiting_callers{helper="limiter",name="create"} 0"#,
    ] {
        assert!(text.contains(&format!("provisioner_cloud_{sample}\n")), "{sample} in\n{text}");
    }
}
