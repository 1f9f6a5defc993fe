# Which provisioner to run: ebs or fsx. Required.
driver: ""

# Empty: take the stock controller's name, Leases and work.
# Another name, such as ebs.example.com: run beside it, and serve only classes of that name.
provisionerName: ""

# Empty: from instance metadata, which pods often cannot reach.
region: ""

image:
  # Where you pushed the image of deploy/Dockerfile. Required.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One works, and the others stand by. With more than one there is a disruption budget.
replicaCount: 2

# More flags, such as --extra-tags=team=storage.
extraArgs: []
# More variables, in the form of a container's env.
extraEnv: []

serviceAccount:
  create: true
  # Empty: named after the release.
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

# These two replace what the stock EBS chart drops under nodeComponentOnly.
csiDriver:
  create: false
  # Fields to add or override, such as seLinuxMount.
  spec: {}
defaultStorageClass:
  create: false

metrics:
  # "::" in an IPv6 cluster. The probes use this server too.
  address: 0.0.0.0
  port: 8080

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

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
podAnnotations: {}
podLabels: {}
