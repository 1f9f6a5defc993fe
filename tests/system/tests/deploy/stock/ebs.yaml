# In the shape of the EBS chart's controller, with many of its values set.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: storage
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/ebs", meta.helm.sh/release-name: stock}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebs-csi-controller, namespace: drivers}
spec:
  replicas: 3
  template:
    metadata:
      labels: {app: ebs-csi-controller, app.kubernetes.io/name: aws-ebs-csi-driver, team: storage}
      annotations: {example.com/owner: "007", prometheus.io/port: "3301"}
    spec:
      serviceAccountName: storage
      hostNetwork: true
      nodeSelector: {pool: system}
      tolerations:
        - {key: system, operator: Exists}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchExpressions:
                  - {key: app, operator: In, values: [ebs-csi-controller]}
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: noisy}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: ebs-csi-controller}
      securityContext: {runAsUser: 1000}
      containers:
        - name: ebs-plugin
          image: example.com:5000/driver:v1.69.0-eksbuild.1@sha256:0123
          args:
            - --warn-on-invalid-tag
            - controller
            - "--extra-tags=on=no,cost=0123,claim={{ .PVCName }},who=Zoë's: #1"
            - --extra-tags
            - empty=
            - --k8s-tag-cluster-id=$(CLUSTER)
            - --http-endpoint=0.0.0.0:3301
            - --enable-otel-tracing=true
          env:
            - {name: CLUSTER, value: prod}
            - {name: AWS_REGION, value: us-gov-west-1}
            - {name: AWS_USE_FIPS_ENDPOINT, value: "true"}
            - {name: GODEBUG, value: fips140=on}
            - {name: HTTP_PROXY, value: "http://proxy.example.com:3128"}
            - {name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}
            - {name: NO_PROXY, value: .internal}
            - {name: ALL_PROXY, value: "http://me:hunter2@proxy.example.com"}
            - {name: AWS_SECRET_ACCESS_KEY, value: hunter2}
            - {name: PW, value: hunter2}
            - {name: all_proxy, value: "http://me:$(PW)@proxy.example.com"}
            - {name: AWS_CA_BUNDLE, value: /trust/ca.pem}
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: aws-secret, key: key_id, optional: true}
          envFrom:
            - configMapRef: {name: settings}
          volumeMounts:
            - {name: socket-dir, mountPath: /sockets}
            - {name: trust, mountPath: /trust}
        - name: csi-provisioner
          args: [--leader-election, --default-fstype, xfs, --volume-name-prefix=disk]
        - name: csi-attacher
          args: [--leader-election=false]
        - name: volumemodifier
      volumes:
        - {name: socket-dir, emptyDir: {}}
        - name: trust
          configMap: {name: trust}
