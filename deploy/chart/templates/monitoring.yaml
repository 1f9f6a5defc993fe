apiVersion: v1
kind: Service
metadata:
  {{- include "provisioner.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "provisioner.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
      targetPort: metrics
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "provisioner.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "provisioner.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "provisioner.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- /* A ServiceMonitor's job has the name of its Service. */}}
  {{- $own := printf "job=%q,namespace=%q" (include "provisioner.fullname" .) .Release.Namespace }}
  {{- .Files.Get "files/alerts.yaml" | replace `job="provisioner"` $own | fromYaml | toYaml | nindent 2 }}
{{- end }}
