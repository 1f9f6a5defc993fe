{{- if gt (int .Values.replicaCount) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "provisioner.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # Replicas that cannot start must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "provisioner.selector" . | nindent 6 }}
{{- end }}
