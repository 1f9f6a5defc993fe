use proptest::{prelude::*, test_runner::RngSeed};

use super::class::{Parameters, Reading};

/// Reads `key=value;key=value`, with a subnet unless the line has its own.
fn read(line: &str) -> Reading {
    let pairs = ["subnetId=subnet-0123abcd"].into_iter().chain(line.split_terminator(';'));
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap());
    Parameters::read(&pairs.map(|(key, value)| (key.into(), value.into())).collect())
}

const P1: &str = "deploymentType=PERSISTENT_1;perUnitStorageThroughput=50";
const P2: &str = "deploymentType=PERSISTENT_2;perUnitStorageThroughput=125";
const TIERED: &str =
    "deploymentType=PERSISTENT_2;storageType=INTELLIGENT_TIERING;throughputCapacity=4000";
const LINK: &str =
    "dataRepositoryAssociations=[{fileSystemPath: /a, dataRepositoryPath: 's3://b'}]";

#[test]
fn a_refusal_names_its_one_cause() {
    for (line, cause) in [
        ("subnetId=", "subnetId is required"),
        ("subnetId=subnet-0123abcd,subnet-4567abcd", "use subnetIdsByZone"),
        ("subnetId=vpc-0123abcd", "subnetId: \"vpc-0123abcd\" is not an id"),
        ("subnetIdsByZone=subnet-0123abcd", "zone=subnet"),
        ("subnetIdsByZone=a=subnet-0123abcd,A=subnet-4567abcd", "appears twice"),
        ("securityGroupIds=sg-0123abcd sg-4567abcd", "securityGroupIds"),
        (&format!("securityGroupIds={}", "sg-0123abcd,".repeat(51)), "FSx allows 50"),
        ("deploymentType=PERSISTENT;kmsKeyId=k", "not one of PERSISTENT_1, PERSISTENT_2"),
        ("perUnitStorageThroughput=-1", "not a whole number"),
        ("perUnitStorageThroughput=4294967346", "not a whole number"),
        ("perUnitStorageThroughput=200", "perUnitStorageThroughput needs deploymentType"),
        ("deploymentType=PERSISTENT_1", "one of [50, 100, 200]"),
        ("P2;perUnitStorageThroughput=200", "one of [125, 250, 500, 1000]"),
        ("P1;storageType=HDD;driveCacheType=READ", "one of [12, 40]"),
        ("P1;storageType=HDD;perUnitStorageThroughput=12", "needs a driveCacheType"),
        ("storageType=HDD;driveCacheType=NONE", "HDD needs deploymentType PERSISTENT_1"),
        ("driveCacheType=READ", "driveCacheType needs storageType HDD"),
        ("TIERED;deploymentType=", "INTELLIGENT_TIERING needs deploymentType PERSISTENT_2"),
        ("TIERED;perUnitStorageThroughput=125", "perUnitStorageThroughput does not work"),
        ("TIERED;throughputCapacity=", "throughputCapacity must be"),
        ("TIERED;throughputCapacity=5000", "a multiple of 4000"),
        ("TIERED;throughputCapacity=2004000", "up to 2000000"),
        ("TIERED;dataReadCacheSizeGiB=64", "needs dataReadCacheSizingMode USER_PROVISIONED"),
        ("TIERED;dataReadCacheSizingMode=user_provisioned", "from 32 to 131072"),
        (
            "TIERED;dataReadCacheSizingMode=USER_PROVISIONED;dataReadCacheSizeGiB=63;throughputCapacity=8000",
            "from 64 to 262144",
        ),
        ("TIERED;metadataConfigurationMode=AUTOMATIC", "must be USER_PROVISIONED"),
        ("TIERED;metadataIops=3000", "6000 or 12000"),
        ("TIERED;fileSystemTypeVersion=2.12", "fileSystemTypeVersion 2.15"),
        ("P2;throughputCapacity=4000", "throughputCapacity needs storageType INTELLIGENT"),
        ("P2;dataReadCacheSizingMode=NO_CACHE", "dataReadCacheSizingMode needs storageType"),
        ("LINK", "dataRepositoryAssociations does not work with deploymentType SCRATCH_1"),
        ("P1;LINK", "needs fileSystemTypeVersion 2.12"),
        ("deploymentType=SCRATCH_2;fileSystemTypeVersion=2.10;LINK", "fileSystemTypeVersion 2.12"),
        ("TIERED;LINK", "does not work with storageType INTELLIGENT_TIERING"),
        ("P1;fileSystemTypeVersion=2.15;s3ImportPath=s3://a;LINK", "work with s3ImportPath"),
        ("P2;automaticBackupRetentionDays=1;LINK", "work with automaticBackupRetentionDays"),
        ("kmsKeyId=alias/a", "kmsKeyId needs deploymentType"),
        ("s3ImportPath=bucket", "s3://bucket"),
        ("s3ExportPath=s3://a", "s3ExportPath needs an s3ImportPath"),
        ("autoImportPolicy=NEW", "autoImportPolicy needs an s3ImportPath"),
        ("s3ImportPath=s3://a/in;s3ExportPath=s3://ab/out", "in the bucket of"),
        ("P2;s3ImportPath=s3://a", "s3ImportPath does not work with"),
        ("P1;s3ImportPath=s3://a;automaticBackupRetentionDays=1", "does not work with s3Import"),
        ("automaticBackupRetentionDays=1", "automaticBackupRetentionDays needs deploymentType"),
        ("P1;automaticBackupRetentionDays=91", "at most 90"),
        ("P1;automaticBackupRetentionDays=1;dailyAutomaticBackupStartTime=24:00", "HH:MM"),
        ("weeklyMaintenanceStartTime=0:09:00", "d:HH:MM"),
        ("weeklyMaintenanceStartTime=7:09:60", "d:HH:MM"),
        ("copyTagsToBackups=yes", "neither true nor false"),
        ("P2;fileSystemTypeVersion=2.10", "2.10 does not work"),
        ("P2;efaEnabled=true", "efaEnabled needs a metadataConfigurationMode"),
        ("P1;metadataConfigurationMode=AUTOMATIC", "needs deploymentType PERSISTENT_2"),
        ("P2;metadataConfigurationMode=AUTOMATIC;fileSystemTypeVersion=2.12", "2.15"),
        ("P2;metadataConfigurationMode=AUTOMATIC;metadataIops=1500", "USER_PROVISIONED"),
        ("P2;metadataConfigurationMode=USER_PROVISIONED", "metadataIops must be"),
        ("P2;metadataConfigurationMode=USER_PROVISIONED;metadataIops=204000", "up to 192000"),
        ("extraTags=team", "key=value"),
        ("tagSpecification_1=team", "key=value"),
    ] {
        let line = line
            .replace("P1", P1)
            .replace("P2", P2)
            .replace("TIERED", TIERED)
            .replace("LINK", LINK);
        let problem = read(&line).parameters.expect_err(&line).to_string();
        assert!(problem.contains(cause) && !problem.contains("; subnetId"), "{line}: {problem}");
    }
}

#[test]
fn every_problem_is_told_at_once() {
    let problem = read("efaEnabled=maybe;metadataIops=many").parameters.unwrap_err().to_string();
    assert!(problem.contains("efaEnabled") && problem.contains("metadataIops"), "{problem}");
}

#[test]
fn what_the_stock_driver_drops_is_dropped() {
    let reading = read(
        "dailyAutomaticBackupStartTime=never;automaticBackupRetentionDays=0;metadataIops=7;\
         perUnitStorageThroughput=0;kmsKeyId=;extraTags=",
    );
    let parameters = reading.parameters.unwrap().settings;
    assert_eq!((parameters.backup_time, parameters.kms_key), (None, None));
    assert_eq!((parameters.metadata_iops, parameters.throughput), (None, None));
    assert_eq!(reading.warnings, ["metadataIops is ignored without a metadataConfigurationMode"]);
}

#[test]
fn an_unknown_key_is_matched_with_the_nearest() {
    for (typed, meant) in [
        ("subnetid", "subnetId"),
        ("securityGroups", "securityGroupIds"),
        ("deployment_type", "deploymentType"),
        ("readCacheSizingMode", "dataReadCacheSizingMode"),
        ("perUnitThroughput", "perUnitStorageThroughput"),
    ] {
        let reading = read(&format!("{typed}=x"));
        assert!(reading.parameters.is_ok());
        assert!(reading.warnings[0].ends_with(&format!(" {meant:?}?")), "{:?}", reading.warnings);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_accepted_or_refused_by_name(
        key in "subnetId|subnetIdsByZone|securityGroupIds|s3ImportPath|dataRepositoryAssociations|extraTags|weeklyMaintenanceStartTime|perUnitStorageThroughput",
        value in "(s3://|subnet-|[0-9=,: é]|[^;]){0,12}",
    ) {
        if let Err(problem) = read(&format!("{key}={value}")).parameters {
            prop_assert!(problem.to_string().contains(&key), "{problem}");
        }
    }
}
