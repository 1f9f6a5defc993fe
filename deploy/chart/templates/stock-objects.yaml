{{- if and (ne .Values.driver "ebs") (or .Values.csiDriver.create .Values.defaultStorageClass.create) }}
{{- fail "csiDriver.create and defaultStorageClass.create are for driver=ebs: the stock FSx chart keeps its CSIDriver, and an FSx class needs your subnet" }}
{{- end }}
{{- if .Values.csiDriver.create }}
{{- $spec := dict "attachRequired" true "podInfoOnMount" false "fsGroupPolicy" "File" }}
{{- if semverCompare ">=1.33-0" .Capabilities.KubeVersion.Version }}
{{- $_ := set $spec "nodeAllocatableUpdatePeriodSeconds" 10 }}
{{- end }}
{{- range $field, $value := .Values.csiDriver.spec }}
{{- $_ := set $spec $field $value }}
{{- end }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ include "provisioner.csiDriver" . }}
  labels:
    {{- include "provisioner.labels" . | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- if .Values.defaultStorageClass.create }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  # Existing claims have the stock chart's name for it, and cannot grow without their class.
  name: ebs-csi-default-sc
  labels:
    {{- include "provisioner.labels" . | nindent 4 }}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: {{ include "provisioner.name" . | quote }}
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
{{- end }}
