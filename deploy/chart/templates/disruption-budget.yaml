{{- $budget := .Values.podDisruptionBudget | default dict }}
{{- if and (gt (int .Values.replicaCount) 1) (dig "enabled" true $budget) }}
{{- $limit := include "provisioner.overlay" (list (pick $budget "minAvailable" "maxUnavailable")) | fromYaml }}
{{- if gt (len $limit) 1 }}
{{- fail "podDisruptionBudget takes minAvailable or maxUnavailable, not both" }}
{{- end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "provisioner.metadata" . | nindent 2 }}
spec:
  {{- $limit | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  # Replicas that cannot start must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "provisioner.selector" . | nindent 6 }}
{{- end }}
