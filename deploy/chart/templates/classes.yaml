{{- $driver := include "provisioner.csiDriver" . }}
{{- $served := .Capabilities.APIVersions }}
{{- /* Without a cluster, as in helm template, only the version is known. */}}
{{- $isBeta := or ($served.Has "storage.k8s.io/v1beta1/VolumeAttributesClass") (semverCompare "<1.34-0" .Capabilities.KubeVersion.Version) }}
{{- $version := ternary "v1beta1" "v1" (and $isBeta (not ($served.Has "storage.k8s.io/v1/VolumeAttributesClass"))) }}
{{- $storage := .Values.storageClasses | default list }}
{{- if .Values.defaultStorageClass.create }}
{{- /* Existing claims have the stock chart's name for it. */}}
{{- $annotations := dict "storageclass.kubernetes.io/is-default-class" "true" }}
{{- $storage = append $storage (dict "name" "ebs-csi-default-sc" "annotations" $annotations "allowVolumeExpansion" true) }}
{{- end }}
{{- range $kind := list
  (list $storage (dict "apiVersion" "storage.k8s.io/v1" "kind" "StorageClass" "provisioner" (include "provisioner.name" .) "volumeBindingMode" "WaitForFirstConsumer"))
  (list .Values.volumeAttributesClasses (dict "apiVersion" (print "storage.k8s.io/" $version) "kind" "VolumeAttributesClass" "driverName" $driver))
  (list .Values.volumeSnapshotClasses (dict "apiVersion" "snapshot.storage.k8s.io/v1" "kind" "VolumeSnapshotClass" "driver" $driver))
}}
{{- range first $kind }}
---
{{ include "provisioner.overlay" (list (last $kind) (omit . "name" "labels" "annotations")) }}
metadata:
  name: {{ .name | quote }}
  labels:
    {{- include "provisioner.labelsWith" (list $ .labels) | nindent 4 }}
  annotations:
    {{- /* A claim cannot grow without its class, whichever controller serves it. */}}
    {{- include "provisioner.kept" .annotations | nindent 4 }}
{{- end }}
{{- end }}
