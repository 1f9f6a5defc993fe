{{- include "provisioner.grant" (dict "root" . "suffix" "" "namespace" "*" "rules" (include "provisioner.clusterRules" .)) }}
{{- include "provisioner.grant" (dict "root" . "suffix" "-leases" "namespace" .Values.leaderElection.namespace "rules" (include "provisioner.leaseRules" .)) }}
{{- include "provisioner.grant" (dict "root" . "suffix" "-journal" "namespace" (include "provisioner.journalNamespace" .) "rules" (include "provisioner.journalRules" .)) }}
{{- range .Values.rbac.secretNamespaces }}
{{- include "provisioner.grant" (dict "root" $ "suffix" "-secrets" "namespace" . "rules" (include "provisioner.secretRules" $)) }}
{{- end }}
