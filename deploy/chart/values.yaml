# Which provisioner to run: ebs or fsx. Required.
driver: ""

# Empty: take the stock controller's name, Leases and work.
# Another name, such as ebs.example.com: run beside it, and serve only classes of that name.
provisionerName: ""

# Empty: from instance metadata, which pods often cannot reach.
region: ""

# The cluster's name, for its volumes' tags. EBS's cluster-scoped IAM policy needs it.
clusterId: ""
# Tags for all new storage.
extraTags: {}

# Call AWS at its FIPS endpoints.
fips: false
proxy:
  # For calls to AWS, such as http://proxy.example.com:3128. The API server is called directly.
  url: ""
  # Separated by commas. The addresses of Pod Identity and instance metadata are added.
  noProxy: ""

image:
  # Where you pushed the image of deploy/image.sh. Required.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  # Such as sha256:…; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One works, and the others stand by.
replicaCount: 2
# Only with more than one replica. It also takes minAvailable or maxUnavailable; by default one may go at a time.
podDisruptionBudget:
  enabled: true

# Objects are named <release>-<nameOverride, or "provisioner">, or else fullnameOverride.
nameOverride: ""
fullnameOverride: ""
commonLabels: {}

# More flags, such as --sync-tags.
extraArgs: []
# More variables, in the form of a container's env.
extraEnv: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []

serviceAccount:
  create: true
  # Empty: named after the release. One that is named here is kept at uninstall.
  name: ""
  # For IRSA, eks.amazonaws.com/role-arn.
  annotations: {}

rbac:
  # Where it may read the secrets that classes name. ["*"] is everywhere.
  secretNamespaces: []

leaderElection:
  # The stock controller's namespace. With any other, the two would work at once.
  namespace: kube-system

journal:
  # Empty: the release's own, <name>-journal. It may write every ConfigMap there.
  namespace: ""
  # A namespace made here is kept at uninstall.
  createNamespace: true

# The stock EBS chart lacks these two under nodeComponentOnly. They are kept at uninstall.
csiDriver:
  create: false
  # Fields to add or override, such as seLinuxMount.
  spec: {}
defaultStorageClass:
  create: false

# Each has a name, and may have labels, annotations and the fields of its kind. They are kept at uninstall.
storageClasses: []
volumeAttributesClasses: []
volumeSnapshotClasses: []

metrics:
  # "::" is every address, of IPv6 and IPv4. The probes use this server too.
  address: "::"
  port: 8080
  # Also serve the series of the stock driver and its sidecars.
  stock: false

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  # Such as 30s. Empty: Prometheus's own.
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
  # Where this repository's docs folder can be read, for the alerts' runbook_url.
  docsUrl: ""

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 512Mi
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
# Empty: replicas prefer different nodes.
affinity: {}
# One without a labelSelector counts this release's pods.
topologySpreadConstraints: []
dnsConfig: {}
podAnnotations: {}
podLabels: {}
# Fields to add to, or override in, contexts that meet the restricted standard.
podSecurityContext: {}
securityContext: {}
