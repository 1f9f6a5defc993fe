{{/* The controller's arguments, as a YAML list. */}}
{{- define "provisioner.args" -}}
{{- $args := list
  (print "--provisioner-name=" (include "provisioner.name" .))
  (print "--leader-election-namespace=" .Values.leaderElection.namespace)
  (print "--journal-namespace=" (include "provisioner.journalNamespace" .))
  (print "--metrics-address=" .Values.metrics.address)
  (print "--metrics-port=" (int .Values.metrics.port))
-}}
{{- if .Values.metrics.stock }}
{{- $args = append $args "--stock-metrics=true" }}
{{- end }}
{{- with .Values.clusterId }}
{{- $args = append $args (print "--k8s-tag-cluster-id=" .) }}
{{- end }}
{{- $tags := list }}
{{- range $key, $value := .Values.extraTags }}
{{- if or (contains "," (print $key $value)) (contains "=" $key) }}
{{- fail (printf "extraTags: %q cannot be given here, since a comma ends a tag and = ends its key" $key) }}
{{- end }}
{{- $tags = append $tags (print $key "=" $value) }}
{{- end }}
{{- with $tags }}
{{- $args = append $args (print "--extra-tags=" (join "," .)) }}
{{- end }}
{{- concat $args (.Values.extraArgs | default list) | toYaml }}
{{- end }}

{{/* Its variables, as a YAML list. One in extraEnv takes the place of ours. */}}
{{- define "provisioner.env" -}}
{{- $proxy := .Values.proxy | default dict }}
{{- $own := dict "AWS_REGION" .Values.region "HTTP_PROXY" $proxy.url "HTTPS_PROXY" $proxy.url }}
{{- if or $proxy.url $proxy.noProxy }}
{{- /* The Pod Identity agent and instance metadata are on the node, where no proxy reaches. */}}
{{- $direct := list $proxy.noProxy "169.254.170.23,169.254.169.254,fd00:ec2::23,fd00:ec2::254" }}
{{- $_ := set $own "NO_PROXY" (compact $direct | join ",") }}
{{- end }}
{{- if .Values.fips }}
{{- $_ := set $own "AWS_USE_FIPS_ENDPOINT" "true" }}
{{- end }}
{{- /* kubectl exec passes on the variables but not the arguments, so the subcommands read this. */}}
{{- $lines := list }}
{{- range include "provisioner.args" . | fromYamlArray }}
{{- $lines = append $lines (trim . | replace "\n" " ") }}
{{- end }}
{{- $_ := set $own "PROVISIONER_FLAGS" (join "\n" $lines) }}
{{- $extra := .Values.extraEnv | default list }}
{{- range $extra }}
{{- $_ := unset $own .name }}
{{- end }}
{{- /* $(NAME) sees only earlier variables: extraEnv may use the region, and the flags may use extraEnv. */}}
{{- $env := $extra }}
{{- range $name, $value := $own }}
{{- if $value }}
{{- $variable := list (dict "name" $name "value" $value) }}
{{- $env = ternary (concat $variable $env) (concat $env $variable) (eq $name "AWS_REGION") }}
{{- end }}
{{- end }}
{{- toYaml $env }}
{{- end }}

{{- define "provisioner.image" -}}
{{- with .Values.image -}}
{{ .repository }}
{{- if or .tag (not .digest) }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{- define "provisioner.podSecurityContext" -}}
{{- $own := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- include "provisioner.overlay" (list $own .Values.podSecurityContext) }}
{{- end }}

{{- define "provisioner.securityContext" -}}
{{- $own := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- include "provisioner.overlay" (list $own .Values.securityContext) }}
{{- end }}
