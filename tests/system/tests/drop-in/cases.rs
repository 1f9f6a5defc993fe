//! The claims to compare, from `ebs.yaml` and `fsx.yaml`, and their ties to the manual.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::fixture::Driver;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    /// The rows of the table of differences that no single claim can show.
    unshown: BTreeSet<String>,
    pub runs: Vec<Run>,
}

/// The cases that share a cluster, and the flags that both controllers get there.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    pub flags: Vec<String>,
    pub cases: BTreeMap<String, Case>,
}

/// A claim with a class of its own. Maps are merge patches of a plain one.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    pub parameters: Map<String, Value>,
    pub class: Map<String, Value>,
    pub claim: Map<String, Value>,
    pub size: Option<String>,
    /// The parameters of its VolumeAttributesClass.
    pub attributes: Option<Value>,
    pub source: Option<Source>,
    /// The labels of a node on which a pod uses it. Its class then waits for that pod.
    pub node: Option<Map<String, Value>>,
    /// The topology keys of that node, if not the usual ones.
    pub registers: Option<Vec<String>>,
    pub then: Option<Change>,

    /// Whether neither side does what is asked.
    pub refused: bool,
    /// Every difference, as `field = stock -> ours`, under the first cell of its row in the manual.
    differs: Differences,
    /// In place of that, with the EBS driver up to v1.65.
    older: Option<Differences>,
    /// Whether it is about something that those older drivers do not have.
    pub newer_only: bool,
}

type Differences = BTreeMap<String, Vec<String>>;

impl Case {
    pub fn differences(&self, is_older: bool) -> &Differences {
        self.older.as_ref().filter(|_| is_older).unwrap_or(&self.differs)
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Snapshot,
    Volume,
    EncryptedVolume,
}

/// What is asked of a claim once it is Bound.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Size(String),
    Attributes(Value),
}

impl Cases {
    pub fn of(driver: Driver) -> Self {
        let cases = serde_saphyr::from_str(&read(&format!("tests/drop-in/{}.yaml", driver.word())));
        cases.unwrap_or_else(|error| panic!("{error}"))
    }

    fn all(&self) -> impl Iterator<Item = &Case> {
        self.runs.iter().flat_map(|run| run.cases.values())
    }
}

/// The documented parameters that fewer than two of these cases set.
pub fn neglected_parameters(driver: Driver, cases: &[&Case]) -> Vec<String> {
    let cells = first_cells(driver, "Parameters");
    let parameters = cells.iter().flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let is_neglected = |parameter: &&str| {
        let names = |key: &String| match parameter.strip_suffix('*') {
            Some(prefix) => key.starts_with(prefix),
            None => key == parameter,
        };
        cases.iter().filter(|case| case.parameters.keys().any(names)).count() < 2
    };
    parameters.filter(is_neglected).map(Into::into).collect()
}

/// The first column of the first table under a heading of the driver's page.
fn first_cells(driver: Driver, heading: &str) -> BTreeSet<String> {
    let page = read(&format!("../../docs/{}.md", driver.word()));
    let (_, section) = page.split_once(&format!("\n## {heading}\n")).expect(heading);
    let rows = section.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    rows.map_while(|row| Some(row.strip_prefix("| ")?.split_once(" | ")?.0.into())).collect()
}

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).expect(path)
}

#[test]
fn the_expected_differences_are_the_manuals() {
    for driver in [Driver::Ebs, Driver::Fsx] {
        let cases = Cases::of(driver);
        let rows = cases.all().flat_map(|case| [true, false].map(|it| case.differences(it)));
        let rows = rows.flatten().filter(|(_, lines)| !lines.is_empty());
        let shown: BTreeSet<_> = rows.map(|(row, _)| row.clone()).collect();
        assert!(shown.is_disjoint(&cases.unshown), "{driver:?}");
        let documented = first_cells(driver, "Differences from the stock driver");
        let stray = &(&shown | &cases.unshown) ^ &documented;
        assert!(stray.is_empty(), "{driver:?}: only in the manual or in the cases: {stray:#?}");
    }
}

#[test]
fn every_documented_parameter_has_cases() {
    for driver in [Driver::Ebs, Driver::Fsx] {
        let cases = Cases::of(driver);
        let cases: Vec<_> = cases.all().collect();
        assert_eq!(neglected_parameters(driver, &cases), [""; 0], "{driver:?}");
        assert!(neglected_parameters(driver, &[]).contains(&"kmsKeyId".into()));
    }
}
