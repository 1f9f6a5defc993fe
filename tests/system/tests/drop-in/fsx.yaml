# Each case is a claim that goes through both controllers. suite/cases.rs explains the keys.
unshown:
  - A PV's record of its account and region
  - Growing in a cool-down
  - Slow creation
  - FAILED, or the claim deleted in mid-creation
  - Deletion
  - An unknown key
  - Links, Intelligent-Tiering, backups, VolumeAttributesClasses, tag templates
runs:
- flags: []
  cases:
    # Each parameter alone, or with what it needs
    plain: {}
    subnet: {parameters: {subnetId: subnet-0aaaaaaaaaaaaaaaa}}
    groups: {parameters: {securityGroupIds: "sg-0bbbbbbbbbbbbbbbb,sg-0aaaaaaaaaaaaaaaa"}}
    scratch-1: {parameters: {deploymentType: SCRATCH_1}}
    scratch-2: {parameters: &scratch-2 {deploymentType: SCRATCH_2}}
    persistent-1: {parameters: &persistent-1 {deploymentType: PERSISTENT_1, perUnitStorageThroughput: "50"}}
    persistent-2: {parameters: &persistent-2 {deploymentType: PERSISTENT_2, perUnitStorageThroughput: "125"}}
    ssd: {parameters: {storageType: SSD}}
    hdd-12: {parameters: &hdd {deploymentType: PERSISTENT_1, storageType: HDD, driveCacheType: NONE, perUnitStorageThroughput: "12"}}
    hdd-40: {parameters: {<<: *hdd, driveCacheType: READ, perUnitStorageThroughput: "40"}}
    key: {parameters: {<<: *persistent-1, kmsKeyId: alias/team}}
    import: {parameters: {s3ImportPath: "s3://data"}}
    export: {parameters: {s3ImportPath: "s3://data", s3ExportPath: "s3://data/out"}}
    auto-import: {parameters: {s3ImportPath: "s3://data", autoImportPolicy: NEW}}
    backups: {parameters: {<<: *persistent-1, automaticBackupRetentionDays: "7"}}
    backup-time: {parameters: {dailyAutomaticBackupStartTime: "03:00"}}
    backup-tags: {parameters: {<<: *persistent-1, copyTagsToBackups: "true"}}
    compression: {parameters: {dataCompressionType: LZ4}}
    maintenance: {parameters: {weeklyMaintenanceStartTime: "7:09:00"}}
    version: {parameters: {fileSystemTypeVersion: "2.15"}}
    metadata: {parameters: &metadata {<<: *persistent-2, metadataConfigurationMode: AUTOMATIC}}
    metadata-iops: {parameters: {metadataIops: "1500"}}
    efa-at-a-step: {parameters: {<<: *metadata, efaEnabled: "true"}, size: 38400Gi}
    tags: {parameters: {extraTags: "team=storage,empty="}}
    zones-without-node: {parameters: {subnetIdsByZone: &zones us-east-1b=subnet-0bbbbbbbbbbbbbbbb}}

    # Combined
    everything-persistent:
      parameters:
        subnetId: subnet-0aaaaaaaaaaaaaaaa
        securityGroupIds: sg-0aaaaaaaaaaaaaaaa
        deploymentType: PERSISTENT_2
        storageType: SSD
        perUnitStorageThroughput: "1000"
        kmsKeyId: arn:aws:kms:us-east-1:111111111111:key/team
        automaticBackupRetentionDays: "90"
        dailyAutomaticBackupStartTime: "23:59"
        copyTagsToBackups: "True"
        dataCompressionType: LZ4
        weeklyMaintenanceStartTime: "1:00:00"
        fileSystemTypeVersion: "2.15"
        metadataConfigurationMode: USER_PROVISIONED
        metadataIops: "6000"
        efaEnabled: "true"
        extraTags: a=1,b=2
      class: {mountOptions: [flock, noatime]}
      claim: {accessModes: [ReadWriteMany]}
      size: 4800Gi
    everything-s3:
      parameters:
        {<<: *hdd, s3ImportPath: "s3://data/in", s3ExportPath: "s3://data/in", autoImportPolicy: NEW_CHANGED_DELETED,
         dataCompressionType: NONE, fileSystemTypeVersion: "2.12", kmsKeyId: alias/team}
    all-off:
      parameters:
        {deploymentType: "", kmsKeyId: "", perUnitStorageThroughput: "0", automaticBackupRetentionDays: "0",
         copyTagsToBackups: "false", efaEnabled: "false", extraTags: "", s3ImportPath: ""}
    unknown-key: {parameters: {colour: red, DeploymentType: SCRATCH_2}}
    fstype: {parameters: {csi.storage.k8s.io/fstype: lustre}}

    # Claims and classes
    tiny: {size: 1Gi}
    tebibytes: {size: 1.2Ti}
    scratch-1-step: {size: 2401Gi}
    scratch-1-large: {size: 3601Gi}
    scratch-2-step: {parameters: *scratch-2, size: 2401Gi}
    hdd-step: {parameters: *hdd, size: 6001Gi}
    retained: {class: {reclaimPolicy: Retain}}
    one-pod: {claim: {accessModes: [ReadWriteOncePod]}}
    late: {node: {}, registers: []}
    grown:
      parameters: *scratch-2
      then: {size: 2401Gi}
      differs:
        A size that is rounded up in growing: [Claim.allocatedResources.storage = 2401Gi -> 4800Gi]
    grown-hdd:
      parameters: *hdd
      then: {size: 6001Gi}
      differs:
        A size that is rounded up in growing: [Claim.allocatedResources.storage = 6001Gi -> 12000Gi]

    # Refused by both
    no-subnet: {refused: true, parameters: {subnetId: null}}
    bad-number: {refused: true, parameters: {perUnitStorageThroughput: fast}}
    bad-boolean: {refused: true, parameters: {efaEnabled: "yes"}}
    tag-without-value: {refused: true, parameters: {extraTags: team}}
    read-only: {refused: true, claim: {accessModes: [ReadOnlyMany]}}
    selector: {refused: true, claim: {selector: {matchLabels: {a: b}}}}
    restore: {refused: true, source: snapshot}
    clone: {refused: true, source: volume}
    attributes: {refused: true, attributes: {a: b}}
    backup-tags-on-scratch: {refused: true, parameters: {copyTagsToBackups: "true"}}
    cache-on-ssd: {refused: true, parameters: {<<: *persistent-1, driveCacheType: NONE}}

    # Different
    grown-scratch-1:
      refused: true
      then: {size: 2400Gi}
      differs:
        'Growing `SCRATCH_1`':
        - UpdateFileSystem.FileSystemId = <id> -> none
        - UpdateFileSystem.StorageCapacity = 2400 -> none
        - Claim.allocatedResourceStatuses.storage = ControllerResizeInProgress -> ControllerResizeInfeasible
    key-on-scratch:
      refused: true
      parameters: {kmsKeyId: alias/team}
      differs:
        'Forbidden combinations': [outcome = refused by AWS -> refused]
    no-throughput:
      refused: true
      parameters: {deploymentType: PERSISTENT_2}
      differs:
        'Forbidden combinations': [outcome = refused by AWS -> refused]
    unknown-deployment:
      refused: true
      parameters: {deploymentType: SCRATCH_9}
      differs:
        'Forbidden combinations': [outcome = refused by AWS -> refused]
    lower-case:
      parameters: {deploymentType: scratch_2}
      differs:
        'Spaces, trailing commas, other letter case':
        - CreateFileSystem.LustreConfiguration.DeploymentType = scratch_2 -> SCRATCH_2
        - outcome = refused by AWS -> bound
    spaced-group:
      parameters: {securityGroupIds: " sg-0aaaaaaaaaaaaaaaa"}
      differs:
        'Spaces, trailing commas, other letter case':
        - CreateFileSystem.SecurityGroupIds.1 = " sg-0aaaaaaaaaaaaaaaa" -> sg-0aaaaaaaaaaaaaaaa
        - outcome = refused by AWS -> bound
    spaced-tag:
      parameters: {extraTags: a= 1}
      differs:
        'Spaces, trailing commas, other letter case': ['CreateFileSystem.Tag.a = " 1" -> 1']
    trailing-comma:
      parameters: {extraTags: "a=1,"}
      differs:
        'Spaces, trailing commas, other letter case': [outcome = refused -> bound]
    equals-in-tag:
      parameters: {extraTags: a=b=c}
      differs:
        'An empty number or boolean; `=` in a tag''s value': [outcome = refused -> bound]
    empty-number:
      parameters: {metadataIops: ""}
      differs:
        'An empty number or boolean; `=` in a tag''s value': [outcome = refused -> bound]
    no-groups:
      parameters: {securityGroupIds: null}
      differs:
        'No `securityGroupIds`': ['CreateFileSystem.SecurityGroupIds.1 = "" -> none', outcome = refused by AWS -> bound]
    efa:
      parameters: {<<: *metadata, efaEnabled: "true"}
      differs:
        'EFA sizes':
        - CreateFileSystem.StorageCapacity = 1200 -> 38400
        - PV.spec.capacity.storage = 1200Gi -> 38400Gi
        - Claim.capacity.storage = 1200Gi -> 38400Gi
    block:
      claim: {volumeMode: Block}
      differs:
        'Block mode; a claim''s storage limit': [outcome = bound -> refused]
    many-modes:
      claim: {accessModes: [ReadWriteMany, ReadOnlyMany]}
      differs:
        '`ReadOnlyMany` beside `ReadWriteMany`': [outcome = refused -> bound]
    over-limit:
      size: 1Gi
      claim: {resources: {limits: {storage: 2Gi}}}
      differs:
        'Block mode; a claim''s storage limit': [outcome = bound -> refused]
    zones:
      parameters: {subnetIdsByZone: *zones}
      node: {topology.kubernetes.io/zone: us-east-1b}
      registers: []
      differs:
        '`subnetIdsByZone`': [CreateFileSystem.SubnetIds.1 = subnet-0123456789abcdef0 -> subnet-0bbbbbbbbbbbbbbbb]

- flags: ["--extra-tags=owner=platform,site=east"]
  cases:
    plain: {}
    both-lists: {parameters: {extraTags: team=storage}}
    same-key:
      parameters: {extraTags: owner=class}
      differs:
        'A tag in both lists': [outcome = refused by AWS -> bound]
