{{/* Under another name than the driver's it only provisions, and needs less. */}}
{{- define "provisioner.replacesStock" -}}
{{ if eq (include "provisioner.name" .) (include "provisioner.csiDriver" .) }}true{{ end }}
{{- end }}

{{- define "provisioner.clusterRules" -}}
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [list, watch]
{{- if eq .Values.driver "ebs" }}
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [list, watch]
{{- end }}
- apiGroups: [storage.k8s.io]
  resources: [volumeattributesclasses]
  verbs: [get, list]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots]
  verbs: [get, list, patch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents]
  verbs: [get, list]
{{- /* For the check and orphans commands. */}}
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotclasses]
  verbs: [list]
- apiGroups: [groupsnapshot.storage.k8s.io]
  resources: [volumegroupsnapshotclasses, volumegroupsnapshotcontents]
  verbs: [list]
{{- if include "provisioner.replacesStock" . }}
- apiGroups: [""]
  resources: [persistentvolumeclaims/status]
  verbs: [patch]
{{- if eq .Values.driver "ebs" }}
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [get, patch]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments/status]
  verbs: [patch]
{{- end }}
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotclasses]
  verbs: [get, list, watch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents]
  verbs: [list, watch, patch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshotcontents/status]
  verbs: [patch]
- apiGroups: [groupsnapshot.storage.k8s.io]
  resources: [volumegroupsnapshotclasses]
  verbs: [get, list, watch]
- apiGroups: [groupsnapshot.storage.k8s.io]
  resources: [volumegroupsnapshotcontents]
  verbs: [get, list, watch, patch]
- apiGroups: [groupsnapshot.storage.k8s.io]
  resources: [volumegroupsnapshotcontents/status]
  verbs: [patch]
{{- end }}
{{- end }}

{{/* The Leases are named, since kube-system also has the control plane's. A create cannot be. */}}
{{- define "provisioner.leaseRules" -}}
{{- $lease := include "provisioner.name" . | replace "." "-" | replace "/" "-" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  resourceNames:
    - {{ $lease | quote }}
    {{- if include "provisioner.replacesStock" . }}
    - external-resizer-{{ $lease }}
    {{- if eq .Values.driver "ebs" }}
    - external-attacher-leader-{{ $lease }}
    {{- end }}
    - external-snapshotter-leader-{{ $lease }}
    {{- end }}
{{- end }}

{{- define "provisioner.journalRules" -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "provisioner.secretRules" -}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}
