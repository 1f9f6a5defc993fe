{{/* The name of the release's objects. It leaves room for "-journal" in a namespace's name. */}}
{{- define "provisioner.fullname" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- $suffix := .Values.nameOverride | default "provisioner" -}}
{{- if .Values.fullnameOverride -}}
{{ .Values.fullnameOverride }}
{{- else if contains $suffix $name -}}
{{ $name }}
{{- else -}}
{{ printf "%s-%s" $name $suffix | trunc 55 | trimSuffix "-" }}
{{- end -}}
{{- end }}

{{- define "provisioner.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default (print .Values.driver "-provisioner") | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context and more labels. Ours win over those, and those over commonLabels. */}}
{{- define "provisioner.labelsWith" -}}
{{- $root := first . -}}
{{- $own := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{ include "provisioner.overlay" (list $root.Values.commonLabels (last .) $own (include "provisioner.selector" $root | fromYaml)) }}
{{- end }}

{{- define "provisioner.labels" -}}
{{ include "provisioner.labelsWith" (list . dict) }}
{{- end }}

{{/*
A list of maps as one, in which a later field replaces an earlier one, and null removes it.
Defaults that are given this way also hold under --reuse-values, which ignores a new values.yaml.
*/}}
{{- define "provisioner.overlay" -}}
{{- $fields := dict -}}
{{- range $map := . -}}
{{- range $field, $value := $map -}}
{{- $_ := set $fields $field $value -}}
{{- if kindIs "invalid" $value }}{{ $_ = unset $fields $field }}{{ end -}}
{{- end -}}
{{- end -}}
{{ toYaml $fields }}
{{- end }}

{{/* The given annotations, with those that make an object outlive the release. */}}
{{- define "provisioner.kept" -}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" -}}
{{ include "provisioner.overlay" (list $keep .) }}
{{- end }}

{{/* The metadata of an object that has the release's name and namespace. */}}
{{- define "provisioner.metadata" -}}
name: {{ include "provisioner.fullname" . | quote }}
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
  name: {{ $name | quote }}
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
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "provisioner.serviceAccount" $.root | quote }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end }}
