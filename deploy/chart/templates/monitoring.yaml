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
  {{- omit (include "provisioner.metadata" . | fromYaml) "labels" | toYaml | nindent 2 }}
  labels:
    {{- include "provisioner.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "provisioner.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- omit (include "provisioner.metadata" . | fromYaml) "labels" | toYaml | nindent 2 }}
  labels:
    {{- include "provisioner.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- /* A ServiceMonitor's job has the name of its Service. */}}
  {{- $own := printf "job=%q,namespace=%q" (include "provisioner.fullname" .) .Release.Namespace }}
  {{- $docs := printf "runbook_url: %s/" (.Values.prometheusRule.docsUrl | default "docs" | trimSuffix "/") }}
  {{- .Files.Get "files/alerts.yaml" | replace `job="provisioner"` $own | replace "runbook_url: docs/" $docs | fromYaml | toYaml | nindent 2 }}
{{- end }}
