# The defaults of the first release, which --reuse-values puts in place of today's.
driver: ""
provisionerName: ""
region: ""
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
replicaCount: 2
extraArgs: []
extraEnv: []
serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  secretNamespaces: []
leaderElection:
  namespace: kube-system
journal:
  namespace: ""
  createNamespace: true
csiDriver:
  create: false
  spec: {}
defaultStorageClass:
  create: false
metrics:
  address: 0.0.0.0
  port: 8080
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
affinity: {}
podAnnotations: {}
podLabels: {}
