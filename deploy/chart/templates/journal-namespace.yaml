{{- $namespace := include "provisioner.journalNamespace" . }}
{{- if eq $namespace "kube-system" }}
{{- fail "journal.namespace cannot be kube-system: on EKS, whoever writes ConfigMaps there can become cluster-admin" }}
{{- end }}
{{- if and .Values.journal.createNamespace (ne $namespace .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    {{- include "provisioner.labels" . | nindent 4 }}
  annotations:
    # The journal may be the only record of a volume.
    {{- include "provisioner.kept" dict | nindent 4 }}
{{- end }}
