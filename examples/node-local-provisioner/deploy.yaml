# Without this the scheduler ignores the capacity. No CSI driver need run.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: local.example.com}
spec: {attachRequired: false, storageCapacity: true}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: node-local}
provisioner: local.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: Namespace
metadata: {name: node-local}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-local, namespace: node-local}
spec:
  selector: {matchLabels: {app: node-local}}
  # There is no election, so a node's old pod must end before its new one starts.
  updateStrategy: {rollingUpdate: {maxSurge: 0}}
  template:
    metadata: {labels: {app: node-local}}
    spec:
      serviceAccountName: node-local
      containers:
        - name: provisioner
          # Build one that has the program.
          image: node-local-provisioner
          command: [node-local-provisioner, --node=$(NODE), --root=/var/lib/node-local, --budget=100Gi]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          volumeMounts: [{name: root, mountPath: /var/lib/node-local}]
      volumes: [{name: root, hostPath: {path: /var/lib/node-local, type: DirectoryOrCreate}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: node-local, namespace: node-local}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: node-local}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: node-local}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-local}
subjects: [{kind: ServiceAccount, name: node-local, namespace: node-local}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: node-local, namespace: node-local}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [storage.k8s.io], resources: [csistoragecapacities], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: node-local, namespace: node-local}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: node-local}
subjects: [{kind: ServiceAccount, name: node-local, namespace: node-local}]
