use proptest::{prelude::*, test_runner::RngSeed};
use provisioner_lib::aws::Tags;

#[test]
fn lists_are_read_as_people_type_them() {
    let cases: [(_, &[_]); 5] = [
        ("", &[]),
        (" , ", &[]),
        (" a = 1 ,\n cost centre=x y,", &[("a", "1"), ("cost centre", "x y")]),
        ("a=,b=c=d", &[("a", ""), ("b", "c=d")]),
        ("a=1,A=2,a=3", &[("A", "2"), ("a", "3")]),
    ];
    for (list, expected) in cases {
        assert_eq!(list.parse::<Tags>().unwrap().iter().collect::<Vec<_>>(), expected);
    }
    assert_eq!(Tags::parse_pair("a = 1,2"), Ok(("a", "1,2")));
}

#[test]
fn a_malformed_item_is_named() {
    for (list, item) in [("a=1, team", "team"), ("=1", "=1")] {
        let error = list.parse::<Tags>().unwrap_err().to_string();
        assert_eq!(error, format!("the tag {item:?} is not of the form key=value"));
    }
}

#[test]
fn limits_count_characters_and_tags() {
    let problem =
        |key: &str, value: &str| Tags::from_iter([(key, value)]).check().unwrap_err().to_string();
    assert_eq!(Tags::check_pair(&"é".repeat(128), &"é".repeat(256)), Ok(()));
    assert!(problem(&"k".repeat(129), "").contains("over 128"));
    assert!(problem("k", &"v".repeat(257)).contains("over 256"));
    assert!(problem("AWS:owner", "").contains("reserves"));
    assert!(problem("", "v").contains("empty key"));

    let mut tags: Tags = (0..50).map(|n| (n.to_string(), "")).collect();
    assert_eq!(tags.check(), Ok(()));
    tags.insert("one more", "");
    assert_eq!(tags.check().unwrap_err().to_string(), "there are 51 tags, and AWS allows 50");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_padded_list_reads_back(pairs in prop::collection::vec(("[a-cé:]{1,6}", "[a-c=語]{0,4}"), 0..8)) {
        let list: String = pairs.iter().map(|(key, value)| format!(" {key} = {value} ,")).collect();
        let tags: Tags = list.parse().unwrap();
        prop_assert_eq!(tags.check(), Ok(()));
        prop_assert_eq!(tags, Tags::from_iter(pairs));
    }
}
