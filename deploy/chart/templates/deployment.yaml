apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "provisioner.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if gt (int .Values.replicaCount) 1 }}
  # Without it, replicas that must be on different nodes would need a spare node to be replaced.
  strategy:
    rollingUpdate:
      maxUnavailable: 1
  {{- end }}
  selector:
    matchLabels:
      {{- include "provisioner.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "provisioner.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "provisioner.serviceAccount" . | quote }}
      # An existing ServiceAccount may have turned this off.
      automountServiceAccountToken: true
      securityContext:
        {{- include "provisioner.podSecurityContext" . | nindent 8 }}
      containers:
        - name: provisioner
          image: {{ include "provisioner.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [{{ .Values.driver }}-provisioner]
          args:
            {{- include "provisioner.args" . | nindent 12 }}
          env:
            {{- include "provisioner.env" . | nindent 12 }}
          ports:
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          securityContext:
            {{- include "provisioner.securityContext" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $field, $value := dict "resources" .Values.resources "envFrom" .Values.envFrom "volumeMounts" .Values.extraVolumeMounts }}
          {{- with $value }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      {{- $own := dict "labelSelector" (dict "matchLabels" (include "provisioner.selector" $ | fromYaml)) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{- include "provisioner.overlay" (list $own .) | nindent 10 }}
        {{- end }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "dnsConfig" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "provisioner.selector" . | nindent 20 }}
      {{- end }}
