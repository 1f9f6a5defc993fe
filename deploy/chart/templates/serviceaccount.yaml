{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "provisioner.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "provisioner.labels" . | nindent 4 }}
  annotations:
  {{- if .Values.serviceAccount.name }}
    {{- /* It may be the stock controller's, which a rollback of the stock chart takes back. */}}
    {{- include "provisioner.kept" .Values.serviceAccount.annotations | nindent 4 }}
  {{- else }}
    {{- .Values.serviceAccount.annotations | default dict | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
