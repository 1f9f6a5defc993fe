apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-tagger
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: node-tagger
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: node-tagger
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-tagger}
subjects:
  - {kind: ServiceAccount, name: node-tagger, namespace: kube-system}
