# Each case is a claim that goes through both controllers. cases.rs explains the keys.
unshown:
  - A PV's record of its account and region
  - The most IOPS
  - Multi-AZ volumes
  - Immediate binding, and no node where the class allows
  - Immediate binding, and no capacity in the zone
  - "`kubernetes.io/created-for` tags"
  - "`local-ebs://` handles"
runs:
- flags: []
  cases:
    # Each parameter alone, or with what it needs
    plain: {}
    fstype: {parameters: {csi.storage.k8s.io/fstype: xfs}}
    old-fstype: {parameters: {fsType: ext3}}
    gp2: {parameters: {type: gp2}}
    st1: {parameters: {type: st1}, size: 125Gi}
    standard: {parameters: {type: standard}}
    io1: {parameters: {type: io1, iops: "200"}}
    iops: {parameters: {iops: "4000"}}
    iops-per-gb: {parameters: {iopsPerGB: "400"}}
    raise-iops: {parameters: {allowAutoIOPSPerGBIncrease: "true"}}
    rescale: {parameters: {allowAutoIOPSIncreaseOnModify: "true"}}
    throughput: {parameters: {throughput: "250"}}
    encrypted: {parameters: {encrypted: "true"}}
    key: {parameters: {kmsKeyId: alias/team}}
    rate: {parameters: {volumeInitializationRate: "200"}, source: snapshot}
    block-attach: {parameters: {blockAttachUntilInitialized: "true"}}
    block-size: {parameters: {blockSize: "4096"}}
    inode-size: {parameters: {inodeSize: "512"}}
    bytes-per-inode: {parameters: {bytesPerInode: "8192"}}
    inodes: {parameters: {numberOfInodes: "200000"}}
    big-alloc: {parameters: {ext4BigAlloc: "true"}}
    cluster-size: {parameters: {ext4BigAlloc: "true", ext4ClusterSize: "16384"}}
    ext4-encryption: {parameters: {ext4EncryptionSupport: "true"}}
    block-express: {parameters: {blockExpress: "true"}}
    tag: {parameters: {tagSpecification_1: team=storage}}

    # Combined
    everything:
      parameters:
        csi.storage.k8s.io/fstype: ext4
        type: gp3
        iops: "5000"
        throughput: "500"
        allowAutoIOPSPerGBIncrease: "true"
        allowAutoIOPSIncreaseOnModify: "false"
        encrypted: "true"
        kmsKeyId: arn:aws:kms:us-east-1:111111111111:key/team
        volumeInitializationRate: "300"
        blockAttachUntilInitialized: "true"
        blockSize: "4096"
        inodeSize: "256"
        bytesPerInode: "8192"
        numberOfInodes: "200000"
        ext4BigAlloc: "true"
        ext4ClusterSize: "16384"
        ext4EncryptionSupport: "true"
        blockExpress: "false"
        tagSpecification_1: a=b=c
        tagSpecification_2: empty=
      class: {mountOptions: [noatime, discard]}
      source: snapshot
      node: {}
      differs: &recorded
        "A VolumeAttachment's record of its PV": [Attachment.metadata.annotations.provisioner-lib/volume = none -> <record>]
    all-off:
      parameters:
        {encrypted: "false", kmsKeyId: "", type: "", iops: "0", throughput: "0", blockSize: "", ext4BigAlloc: "false",
         ext4EncryptionSupport: "false", blockAttachUntilInitialized: "false", allowAutoIOPSPerGBIncrease: "false"}
    xfs: {parameters: {fsType: xfs, blockSize: "4096", inodeSize: "512"}}
    ntfs: {parameters: {csi.storage.k8s.io/fstype: ntfs}}
    keys-in-any-case: {parameters: {TYPE: io2, iopspergb: "50", Encrypted: "true", BLOCKSIZE: "2048"}}
    encrypted-blank: {parameters: {encrypted: ""}}
    key-over-false: {parameters: {encrypted: "false", kmsKeyId: alias/team}}
    iops-raised: {parameters: {type: io1, iopsPerGB: "1", allowAutoIOPSPerGBIncrease: "true"}}
    iops-over-ratio: {parameters: {type: io1, iops: "5000"}}
    iops-over-gp3: {parameters: {iops: "100000"}, size: 1Ti}
    iops-over-io1: {parameters: {type: io1, iopsPerGB: "50"}, size: 2Ti}
    iops-over-io2: {parameters: {type: io2, iopsPerGB: "1000"}, size: 1Ti}
    templates:
      parameters:
        tagSpecification_1: "fields={{ .PVCNamespace }}/{{ .PVCName }}/{{ .PVName }}"
        tagSpecification_2: 'field={{ "a-b-c" | field "-" 1 | toUpper }}{{ "AB" | toLower }}'
        tagSpecification_3: "substring={{ substring 1 4 .PVCName }} {{ substring -1 3 .PVCName }} {{ substring 2 99 .PVCName }}"
        tagSpecification_4: 'search={{ contains "pl" .PVCName }} {{ index "t" .PVCName }} {{ lastIndex "t" .PVCName }}'
        tagSpecification_5: 'if={{ if and (eq .PVCNamespace "default") (gt (len .PVCName) 3) }}a{{ else }}b{{ end }}'
        tagSpecification_6: 'with={{ with $x := slice .PVCName 1 3 -}}  {{ printf "%s %q %d %v" $x . 1 true }}{{ end }}'
        tagSpecification_7: 'print={{/* nothing */}}{{ print 1 2 "a" (not "") (or "" "b") }}'
    secrets:
      parameters:
        csi.storage.k8s.io/node-stage-secret-name: ${pvc.name}
        csi.storage.k8s.io/node-stage-secret-namespace: ${pvc.namespace}
        csi.storage.k8s.io/node-publish-secret-name: ${pv.name}
        csi.storage.k8s.io/node-publish-secret-namespace: ops
        csi.storage.k8s.io/node-expand-secret-name: expand
        csi.storage.k8s.io/node-expand-secret-namespace: ops

    # Claims and classes
    rounded-up: {size: 1500M}
    over-limit: {size: 1500M, claim: {resources: {limits: {storage: 1600M}}}}
    retained: {class: {reclaimPolicy: Retain}}
    one-pod: {claim: {accessModes: [ReadWriteOncePod]}}
    block: {claim: {volumeMode: Block}, parameters: {csi.storage.k8s.io/fstype: xfs}, node: {}, differs: *recorded}
    shared-io2: {parameters: {type: io2, iops: "100"}, claim: &shared {volumeMode: Block, accessModes: [ReadWriteMany]}}
    attributes: {parameters: {type: gp2}, attributes: {type: gp3, iops: "4000", throughput: "200", tagSpecification_1: a=b}}
    old-attributes: {parameters: {iops: "3000"}, attributes: {volumeType: io1, iops: "300"}}
    restore: {source: snapshot, parameters: {encrypted: "true"}}
    clone: {source: volume, parameters: {iops: "4000", throughput: "200"}}
    clone-of-encrypted: {source: encrypted-volume, parameters: {encrypted: "true", kmsKeyId: "arn:aws:kms:us-east-1:111111111111:key/source"}}

    # Zones
    node-in-b: {node: {topology.kubernetes.io/zone: us-east-1b}, differs: *recorded}
    node-in-c:
      node: {topology.kubernetes.io/zone: us-east-1c}
      differs: *recorded
      class: &three-zones {allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1c, us-east-1a, us-east-1b]}]}]}
    data-web-0: {class: *three-zones}
    data-web-1: {class: *three-zones}
    data-web-2: {class: *three-zones}
    spread: {class: *three-zones}
    any-zone-0: {class: {allowedTopologies: null}}
    any-zone-1: {class: {allowedTopologies: null}}
    legacy-zone:
      class: {allowedTopologies: [{matchLabelExpressions: [{key: topology.ebs.csi.aws.com/zone, values: [us-east-1d]}]}]}
      differs:
        'A node that registers only `topology.ebs.csi.aws.com/zone`':
        - PV.spec.nodeAffinity.required.nodeSelectorTerms.0.matchExpressions.0.key = topology.kubernetes.io/zone -> topology.ebs.csi.aws.com/zone

    # In-tree classes
    in-tree-gp2: {class: &in-tree {provisioner: kubernetes.io/aws-ebs}, parameters: {type: gp2, fsType: ext4}, node: {}, differs: *recorded}
    in-tree-plain: {class: *in-tree}
    in-tree-io1: {class: *in-tree, parameters: {type: io1, iopsPerGB: "1", encrypted: "true", fsType: xfs}}
    in-tree-format: {class: *in-tree, parameters: {blockSize: "4096"}}
    in-tree-block: {class: *in-tree, claim: {volumeMode: Block}}
    in-tree-zone: {class: &in-tree-anywhere {provisioner: kubernetes.io/aws-ebs, allowedTopologies: null}, parameters: {zone: us-east-1b}}
    in-tree-zones-0: {class: *in-tree-anywhere, parameters: {zones: "us-east-1b,us-east-1c"}}
    in-tree-zones-1: {class: *in-tree-anywhere, parameters: {zones: "us-east-1b,us-east-1c"}}
    in-tree-beta:
      class: {provisioner: kubernetes.io/aws-ebs, allowedTopologies: [{matchLabelExpressions: [{key: failure-domain.beta.kubernetes.io/zone, values: [us-east-1b]}]}]}

    # Growing and modifying
    grown:
      then: {size: 20Gi}
      differs: &annotated
        A grown PV whose file system has yet to grow: [PV.metadata.annotations.volume.alpha.kubernetes.io/pre-resize-capacity = none -> 10Gi]
    grown-in-tree: {class: *in-tree, then: {size: 20Gi}, differs: *annotated}
    grown-block: {claim: {volumeMode: Block}, then: {size: 20Gi}}
    grown-with-iops: {parameters: {type: io2, iopsPerGB: "50", allowAutoIOPSIncreaseOnModify: "true"}, then: {size: 20Gi}, differs: *annotated}
    grown-without-iops: {parameters: {type: io2, iopsPerGB: "50"}, then: {size: 20Gi}, differs: *annotated}
    modified: {then: {attributes: {type: io2, iops: "500"}}}
    modified-throughput: {then: {attributes: {throughput: "200"}}}
    modified-to-the-same: {then: {attributes: {type: gp3}}}
    modified-ratio: {then: {attributes: {iopspergb: "400", allowautoiopsincreaseonmodify: "true"}}}
    modified-low-iops: {then: {attributes: {type: io1, iops: "10"}}}
    retagged: {parameters: {tagSpecification_1: old=1}, then: {attributes: {tagSpecification_1: "new={{ .PVCName }}", tagSpecification_2: old=2}}}

    # Refused by both
    unknown-key: {refused: true, parameters: {colour: red}}
    unknown-reserved-key: {refused: true, parameters: {csi.storage.k8s.io/colour: red}}
    unknown-type: {refused: true, parameters: {type: gp9}}
    unknown-attribute: {refused: true, attributes: {encrypted: "true"}}
    both-iops: {refused: true, parameters: {iops: "3000", iopsPerGB: "300"}}
    both-fstypes: {refused: true, parameters: {fsType: xfs, csi.storage.k8s.io/fstype: xfs}}
    bad-number: {refused: true, parameters: {throughput: fast}}
    bad-format: {refused: true, parameters: {blockSize: 4096 -F}}
    low-iops: {refused: true, parameters: {type: io1, iopsPerGB: "1"}}
    cluster-size-alone: {refused: true, parameters: {ext4ClusterSize: "16384"}}
    inodes-on-xfs: {refused: true, parameters: {fsType: xfs, numberOfInodes: "1000"}}
    big-alloc-on-ext3: {refused: true, parameters: {fsType: ext3, ext4BigAlloc: "true"}}
    format-on-ntfs: {refused: true, parameters: {fsType: ntfs, blockSize: "4096"}}
    format-on-block: {refused: true, parameters: {blockSize: "4096"}, claim: {volumeMode: Block}}
    reserved-tag: {refused: true, parameters: {tagSpecification_1: kubernetes.io/a=b}}
    tag-without-value: {refused: true, parameters: {tagSpecification_1: team}}
    bad-template: {refused: true, parameters: {tagSpecification_1: "a={{ .Colour }}"}}
    shared-file-system: {refused: true, parameters: {type: io2, iops: "100"}, claim: {accessModes: [ReadWriteMany]}}
    read-only: {refused: true, claim: {accessModes: [ReadOnlyMany]}}
    two-modes: {refused: true, claim: {accessModes: [ReadWriteOnce, ReadOnlyMany]}}
    selector: {refused: true, claim: {selector: {matchLabels: {a: b}}}}
    clone-elsewhere: {refused: true, source: volume, class: {allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [us-east-1b]}]}]}}
    in-tree-zone-twice: {refused: true, class: *in-tree, parameters: {zone: us-east-1a}}

    # Different
    capital-true:
      parameters: {encrypted: "True"}
      differs:
        '`encrypted: "True"`': [CreateVolume.Encrypted = false -> true]
    yes-please:
      parameters: {encrypted: yes please}
      differs:
        '`encrypted: "yes please"`, `iops: "-1"`': [outcome = bound -> refused]
    negative-iops:
      parameters: {iops: "-1"}
      differs:
        '`encrypted: "yes please"`, `iops: "-1"`': [outcome = bound -> refused]
    capital-type:
      parameters: {type: GP3}
      differs:
        'Other letter case, as in `type: GP3`; stray spaces': [CreateVolume.VolumeType = GP3 -> gp3, outcome = refused by AWS -> bound]
    capital-fstype:
      parameters: {csi.storage.k8s.io/fstype: XFS}
      differs:
        'Other letter case, as in `type: GP3`; stray spaces': [PV.spec.csi.fsType = XFS -> xfs]
    lower-case-tag:
      parameters: {tagspecification_1: a=b}
      differs:
        'Other letter case, as in `type: GP3`; stray spaces': [outcome = refused -> bound]
    spaced-tag:
      parameters: {tagSpecification_1: team= storage}
      differs:
        'Other letter case, as in `type: GP3`; stray spaces': ['CreateVolume.Tag.team = " storage" -> storage']
    spaced-number:
      parameters: {iops: " 4000"}
      differs:
        'Other letter case, as in `type: GP3`; stray spaces': [outcome = refused -> bound]
    in-tree-spaced-zones:
      class: *in-tree-anywhere
      parameters: {zones: " us-east-1b"}
      differs:
        'Other letter case, as in `type: GP3`; stray spaces':
        - CreateVolume.AvailabilityZone = " us-east-1b" -> us-east-1b
        - outcome = refused by AWS -> bound
    empty-number:
      parameters: {iops: ""}
      differs:
        'An empty number or boolean; `iopsPerGB: "0"`': [outcome = refused -> bound]
    empty-rescale:
      parameters: {allowAutoIOPSIncreaseOnModify: ""}
      differs:
        'An empty number or boolean; `iopsPerGB: "0"`': [CreateVolume.Tag.ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify = false -> none]
    zero-ratio:
      parameters: {iopsPerGB: "0"}
      differs:
        'An empty number or boolean; `iopsPerGB: "0"`': [CreateVolume.Tag.ebs.csi.aws.com/IOPSPerGb = 0 -> none]
    aws-tag:
      refused: true
      parameters: {tagSpecification_1: "aws:a=b"}
      differs:
        'A tag that is too long, or begins with `aws:`': [outcome = refused by AWS -> refused]
    small-gp3:
      parameters: {iops: "4000"}
      size: 1Gi
      older:
        'gp3 under 6 GiB with over 3,000 IOPS': [CreateVolume.Iops = 4000 -> 3000, outcome = refused by AWS -> bound]
    iops-on-gp2:
      parameters: {type: gp2, iops: "3000"}
      differs:
        'IOPS or throughput for a type that takes none': [CreateVolume.Iops = 3000 -> none, outcome = refused by AWS -> bound]
    rate-on-blank:
      parameters: {volumeInitializationRate: "200"}
      differs:
        '`volumeInitializationRate` on a blank volume': [CreateVolume.VolumeInitializationRate = 200 -> none, outcome = refused by AWS -> bound]
    shared-io1:
      parameters: {type: io1, iops: "100"}
      claim: *shared
      older:
        '`ReadWriteMany` on a type other than `io2`': [outcome = refused -> bound]
    shared-gp3:
      refused: true
      claim: *shared
      older:
        '`ReadWriteMany` on a type other than `io2`': [outcome = refused -> refused by AWS]
    many-modes:
      parameters: {type: io2, iops: "100"}
      claim: {volumeMode: Block, accessModes: [ReadWriteMany, ReadOnlyMany]}
      differs:
        '`ReadOnlyMany` beside `ReadWriteMany`': [outcome = refused -> bound]
    clone-encrypted:
      source: volume
      parameters: {encrypted: "true"}
      older:
        'A clone whose class asks for encryption or another key': [CopyVolumes.Encrypted = none -> true]
    clone-with-key:
      source: encrypted-volume
      parameters: {kmsKeyId: alias/team}
      differs:
        'A clone whose class asks for encryption or another key': [CopyVolumes.Encrypted = none -> true, outcome = refused by AWS -> bound]
      older:
        'A clone whose class asks for encryption or another key': [outcome = refused -> bound]
    clone-plain:
      source: encrypted-volume
      parameters: {encrypted: "false"}
      differs:
        'A clone with `encrypted: "false"`': [CopyVolumes.Encrypted = false -> none]
      older:
        'A clone with `encrypted: "false"`': [outcome = refused -> bound]
    iops-over-class-ratio:
      parameters: {iopsPerGB: "300"}
      attributes: {iops: "4000"}
      differs:
        'VolumeAttributesClass `iops` over `iopsPerGB`; its modify-only keys': [outcome = refused -> bound]
    modify-only-key:
      attributes: {iopspergb: "400"}
      differs:
        'VolumeAttributesClass `iops` over `iopsPerGB`; its modify-only keys': [outcome = refused -> bound]
    modified-ratio-alone:
      then: {attributes: {iopspergb: "400"}}
      differs:
        'A change to a class with `iopsPerGB`': [ModifyVolume.Iops = none -> 4000, ModifyVolume.VolumeId = none -> <id>]
    rescaled-at-any-change:
      parameters: {iopsPerGB: "400", allowAutoIOPSIncreaseOnModify: "true"}
      then: {attributes: {throughput: "200"}}
      differs:
        'Rescaling by the `IOPSPerGb` tag': [ModifyVolume.Iops = 4000 -> none]
    tag-deleted:
      parameters: {tagSpecification_1: old=1}
      then: {attributes: {tagDeletion_1: old}}
      differs:
        '`tagDeletion*`': ['DeleteTags.Tag.old = "" -> 1']
    grown-too-far:
      refused: true
      parameters: {type: standard}
      then: {size: 2Ti}
      differs:
        'A size or class that EC2 calls an invalid value':
        - Claim.allocatedResourceStatuses.storage = ControllerResizeInProgress -> ControllerResizeInfeasible
    modified-too-far:
      refused: true
      then: {attributes: {throughput: "99999", tagSpecification_1: a=b}}
      differs:
        'A size or class that EC2 calls an invalid value':
        - Claim.conditions.0.reason = Internal -> InvalidArgument
        - Claim.modifyVolumeStatus.status = InProgress -> Infeasible
        'A class''s tags, when EC2 refuses the rest': [CreateTags.ResourceId.1 = <id> -> none, CreateTags.Tag.a = b -> none]
    zone-id:
      class: {allowedTopologies: [{matchLabelExpressions: [{key: topology.k8s.aws/zone-id, values: [use1-az1]}]}]}
      older:
        'A zone given only by id': ['PV.spec.nodeAffinity.required.nodeSelectorTerms.0.matchExpressions.0.values = "" -> us-east-1b']
    zone-and-id:
      class: {allowedTopologies: [{matchLabelExpressions: [{key: topology.k8s.aws/zone-id, values: [use1-az1]}, {key: topology.kubernetes.io/zone, values: [us-east-1b]}]}]}
      differs:
        'A zone given by name and by id': [CreateVolume.AvailabilityZoneId = use1-az1 -> none, outcome = refused by AWS -> bound]
    no-zone:
      class: {allowedTopologies: [{matchLabelExpressions: [{key: kubernetes.io/os, values: [linux]}]}]}
      differs:
        '`allowedTopologies` that names no zone': [outcome = refused -> bound]
      newer_only: true
    trim:
      parameters: {trimOnAttach: enabled}
      differs:
        '`trimOnAttach`': [outcome = bound -> refused]
      newer_only: true
    assignment:
      parameters: {tagSpecification_1: "a={{ $x := 1 }}{{ $x = 2 }}{{ $x }}"}
      differs:
        '`range`, `define`, `println`, `$x =` in a template': [outcome = bound -> refused]

# Nodes with other topology keys are here, since the stock sidecar takes the keys of any one node for a claim with no zone.
- flags: ["--extra-tags=owner=platform,claim={{ .PVCName }}", --k8s-tag-cluster-id=blue, --warn-on-invalid-tag]
  cases:
    # The one node here that is not on an outpost is `old-node`, so these get its key.
    plain:
      differs: &old-key
        'A node that registers only `topology.ebs.csi.aws.com/zone`':
        - PV.spec.nodeAffinity.required.nodeSelectorTerms.0.matchExpressions.0.key = topology.kubernetes.io/zone -> topology.ebs.csi.aws.com/zone
    flag-wins: {parameters: {tagSpecification_1: owner=class, tagSpecification_2: Name=mine}, differs: *old-key}
    attributes-win: {parameters: {tagSpecification_1: a=class}, attributes: {tagSpecification_1: a=attributes}, differs: *old-key}
    reserved-tag: {parameters: {tagSpecification_1: kubernetes.io/a=b}, differs: *old-key}
    bad-template: {parameters: {tagSpecification_1: "a={{ .Colour }}"}, differs: *old-key}
    tag-without-value: {refused: true, parameters: {tagSpecification_1: team}}
    clone: {source: volume, differs: *old-key}
    outpost:
      node:
        topology.ebs.csi.aws.com/partition: aws
        topology.ebs.csi.aws.com/region: us-east-1
        topology.ebs.csi.aws.com/account-id: "111111111111"
        topology.ebs.csi.aws.com/outpost-id: op-0123456789abcdef0
      differs: *recorded
    old-node:
      node: {}
      registers: [topology.ebs.csi.aws.com/zone]
      differs:
        <<: *recorded
        'A node that registers only `topology.ebs.csi.aws.com/zone`':
        - PV.spec.nodeAffinity.required.nodeSelectorTerms.0.matchExpressions.0.key = topology.kubernetes.io/zone -> topology.ebs.csi.aws.com/zone
    modified-bad-template:
      then: {attributes: {throughput: "200", tagSpecification_1: "a={{ .Colour }}"}}
      differs:
        '`--warn-on-invalid-tag`, at a change of class': [outcome = change refused -> bound]
