{{/* The name of the release's objects. It leaves room for "-journal" in a namespace's name. */}}
{{- define "provisioner.fullname" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if contains "provisioner" $name -}}
{{ $name }}
{{- else -}}
{{ printf "%s-provisioner" $name | trunc 55 | trimSuffix "-" }}
{{- end -}}
{{- end }}

{{- define "provisioner.selector" -}}
app.kubernetes.io/name: {{ .Values.driver }}-provisioner
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "provisioner.labels" -}}
{{ include "provisioner.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object that has the release's name and namespace. */}}
{{- define "provisioner.metadata" -}}
name: {{ include "provisioner.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "provisioner.labels" . | nindent 2 }}
{{- end }}

{{- define "provisioner.csiDriver" -}}
{{ .Values.driver }}.csi.aws.com
{{- end }}

{{- define "provisioner.name" -}}
{{ .Values.provisionerName | default (include "provisioner.csiDriver" .) }}
{{- end }}

{{- define "provisioner.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "provisioner.fullname" .) }}
{{- else -}}
{{ required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end -}}
{{- end }}

{{- define "provisioner.journalNamespace" -}}
{{ .Values.journal.namespace | default (printf "%s-journal" (include "provisioner.fullname" .)) }}
{{- end }}

{{/*
A role and its binding to the ServiceAccount. Takes the root context, a suffix for their names,
a namespace ("*" for the whole cluster) and the rules as YAML.
*/}}
{{- define "provisioner.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (eq .namespace "*") -}}
{{- $name := print (include "provisioner.fullname" .root) .suffix -}}
{{- range $object := list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.namespace | quote }}
  {{- end }}
  labels:
    {{- include "provisioner.labels" $.root | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- $.rules | trim | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "provisioner.serviceAccount" $.root | quote }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
