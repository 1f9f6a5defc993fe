# Each case is a VolumeSnapshot that goes through both controllers. comparison.rs explains the keys.
- flags: []
  cases:
    plain: {}
    retained: {policy: Retain}
    secret:
      parameters:
        csi.storage.k8s.io/snapshotter-secret-name: keys
        csi.storage.k8s.io/snapshotter-secret-namespace: ${volumesnapshot.namespace}
    tag: {parameters: {tagSpecification_1: team=storage}}
    tags: {parameters: {tagSpecification_1: a=1, tagSpecification_2: b=x=y, tagSpecificationEmpty: c=}}
    templates:
      parameters:
        tagSpecification_1: snapshot={{ .VolumeSnapshotNamespace }}/{{ .VolumeSnapshotName }}
        tagSpecification_2: content={{ .VolumeSnapshotContentName }}
        tagSpecification_3: loud={{ .VolumeSnapshotName | toUpper }}
    fast: {parameters: {fastSnapshotRestoreAvailabilityZones: "us-east-1a, us-east-1b"}}
    other-case: {parameters: {FASTSNAPSHOTRESTOREAVAILABILITYZONES: us-east-1a}}
    governance: {parameters: {lockMode: governance, lockDuration: "7"}, policy: Retain}
    compliance: {parameters: {lockMode: compliance, lockDuration: "7", lockCoolOffPeriod: "24"}, policy: Retain}
    dated: {parameters: {lockMode: governance, lockExpirationDate: "2099-01-01T00:00:00Z"}, policy: Retain}
    outpost: {parameters: {outpostArn: "arn:aws:outposts:us-east-1:111111111111:outpost/op-0123456789abcdef0"}}
    everything:
      policy: Retain
      parameters:
        tagSpecification_1: team=storage
        fastSnapshotRestoreAvailabilityZones: us-east-1c
        lockMode: governance
        lockDuration: "1"
    imported: {source: imported}
    imported-retained: {source: imported, policy: Retain}

    unknown-key: {parameters: {colour: blue}, refused: true}
    reserved-tag: {parameters: {tagSpecification_1: CSIVolumeSnapshotName=mine}, refused: true}
    unknown-field: {parameters: {tagSpecification_1: "a={{ .Colour }}"}, refused: true}
    unknown-zone: {parameters: {fastSnapshotRestoreAvailabilityZones: us-east-9z}, refused: true}
    bad-duration: {parameters: {lockMode: governance, lockDuration: week}, refused: true}
    bad-outpost: {parameters: {outpostArn: op-1}, refused: true}
    lost-volume: {source: lost-volume, refused: true}
    lost-import: {source: lost-import, refused: true}
- flags: [--k8s-tag-cluster-id=blue, "--extra-tags=team=flag,site=east"]
  cases:
    cluster: {}
    class-beats-flag: {parameters: {tagSpecification_1: team=class, tagSpecification_2: Name=mine}}
- flags: [--warn-on-invalid-tag]
  cases:
    warned: {parameters: {tagSpecification_1: CSIVolumeSnapshotName=mine, tagSpecification_2: a=1}}
