{{- if and (ne .Values.driver "ebs") (or .Values.csiDriver.create .Values.defaultStorageClass.create) }}
{{- fail "csiDriver.create and defaultStorageClass.create are for driver=ebs: the stock FSx chart keeps its CSIDriver, and an FSx class needs your subnet" }}
{{- end }}
{{- if .Values.csiDriver.create }}
{{- $spec := dict "attachRequired" true "podInfoOnMount" false "fsGroupPolicy" "File" }}
{{- if semverCompare ">=1.33-0" .Capabilities.KubeVersion.Version }}
{{- $_ := set $spec "nodeAllocatableUpdatePeriodSeconds" 10 }}
{{- end }}
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{ include "provisioner.csiDriver" . }}
  labels:
    {{- include "provisioner.labels" . | nindent 4 }}
  annotations:
    {{- /* The stock chart takes it back at a rollback, and its node plugin needs it. */}}
    {{- include "provisioner.kept" dict | nindent 4 }}
spec:
  {{- include "provisioner.overlay" (list $spec .Values.csiDriver.spec) | nindent 2 }}
{{- end }}
