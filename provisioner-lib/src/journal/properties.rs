//! Property tests: whatever a segment holds is either read, or reported and kept.

use std::time::Duration;

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use super::{
    Record,
    location::{FORMAT_LABEL, key_prefix},
    segment::{Item, Segment, Write},
};

fn samples() -> Vec<Value> {
    serde_json::from_str(include_str!("format-1.json")).unwrap()
}

/// The JSON pointer of every part of a value.
fn pointers(value: &Value, at: String) -> Vec<String> {
    let parts: Vec<_> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, part)| (key.replace('/', "~1"), part)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, part)| (index.to_string(), part)).collect()
        }
        _ => Vec::new(),
    };
    let below = parts.into_iter().flat_map(|(step, part)| pointers(part, format!("{at}/{step}")));
    below.chain([at.clone()]).collect()
}

/// Noise, a valid entry, one with a part replaced, or one with a stretch of its text replaced.
fn entry() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        select(vec![json!(null), json!(true), json!([]), json!({}), json!(1e300), json!(u64::MAX)]),
        any::<i32>().prop_map(Value::from),
        "open|unresolved|Retain|-?[0-9]{4,6}-12-31T23:59:60Z|.{0,12}|é{150}".prop_map(Value::from),
    ];
    let altered = (select(samples()), any::<Index>(), part).prop_map(|(mut entry, index, part)| {
        let pointer = index.get(&pointers(&entry, String::new())).clone();
        *entry.pointer_mut(&pointer).unwrap() = part;
        entry.to_string()
    });
    let torn =
        (select(samples()), any::<Index>(), prop_oneof![0..4_usize, 0..2000_usize], ".{0,3}")
            .prop_map(|(entry, index, length, noise)| {
                let mut text = entry.to_string();
                let start = index.index(text.len());
                text.replace_range(start..text.len().min(start + length), &noise);
                text
            });
    prop_oneof![
        ".{0,40}|\\[{200}",
        select(samples()).prop_map(|entry| entry.to_string()),
        altered,
        torn
    ]
}

fn segment(format: &'static str) -> impl Strategy<Value = ConfigMap> {
    let data = btree_map("pvc-[12]\\.[a-z]{2}|[a-z]{1,4}", entry(), 0..6);
    let binary = btree_map("[A-Z]", vec(any::<u8>(), 0..8).prop_map(ByteString), 0..2);
    (format, data, binary).prop_map(|(format, data, binary)| {
        let metadata = json!({"resourceVersion": "7", "labels": {FORMAT_LABEL: format}});
        let map = json!({"metadata": metadata, "data": data, "binaryData": binary});
        serde_json::from_value(map).unwrap()
    })
}

fn keys(map: &ConfigMap) -> Vec<String> {
    let binary = map.binary_data.iter().flat_map(|data| data.keys());
    binary.chain(map.data.iter().flat_map(|data| data.keys())).cloned().collect()
}

/// Does to `stored` what the writer would.
fn sync(segment: &mut Segment, stored: &mut ConfigMap) {
    let (write, change) = segment.next_write(Default::default);
    match write {
        Write::Nothing => {}
        Write::Create(map) | Write::Replace(map) => *stored = map,
        Write::Delete(_) => *stored = ConfigMap::default(),
    }
    segment.mark_durable(change);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_can_be_read_survives_a_round_trip(entries in vec(entry(), 8)) {
        for record in entries.iter().filter_map(|text| serde_json::from_str::<Record>(text).ok()) {
            let written = Item::new(record.clone()).json;
            prop_assert_eq!(serde_json::from_str::<Record>(&written).unwrap(), record);
        }
    }

    #[test]
    fn what_cannot_be_finished_is_reported_once_and_outlives_our_writes(
        found in segment("1"),
        reads_back: bool,
    ) {
        let (mut segment, mut stored) = (Segment::default(), found.clone());
        prop_assert_eq!(segment.absorb(Some(found.clone())), keys(&found));

        // A leader adds an entry of its own, and then finishes all that it can find.
        let own = Item::new(serde_json::from_value(samples().remove(0)).unwrap());
        drop(segment.set("pvc-1.own", Some(own), Duration::ZERO));
        sync(&mut segment, &mut stored);
        if reads_back {
            prop_assert!(segment.absorb(Some(stored.clone())).is_empty());
        }
        let mut kept = found.data.unwrap_or_default();
        for key in keys(&stored) {
            let item = &segment.items[&key];
            if let Some(open) = item.record.as_ref().and_then(Record::as_open) {
                prop_assert!(key.starts_with(&key_prefix(&open.request.volume_name)));
                drop(segment.set(&key, None, Duration::ZERO));
                kept.remove(&key);
                sync(&mut segment, &mut stored);
            }
        }
        prop_assert_eq!(keys(&stored), segment.items.into_keys().collect::<Vec<_>>());
        prop_assert_eq!(stored.data.unwrap_or_default(), kept);
        prop_assert_eq!(stored.binary_data.unwrap_or_default(), found.binary_data.unwrap_or_default());
    }

    #[test]
    fn another_format_is_reported_and_left_alone(found in segment("[02-9]?|1[0-9a-z]")) {
        let (mut segment, mut stored) = (Segment::default(), found.clone());
        prop_assert_eq!(segment.absorb(Some(found.clone())), keys(&found));
        prop_assert!(segment.items.values().all(|item| item.record.is_none()));
        sync(&mut segment, &mut stored);
        prop_assert_eq!(stored, found);
    }
}
