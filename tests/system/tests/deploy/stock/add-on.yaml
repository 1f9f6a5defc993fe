# In the shape of the EKS add-on's controller.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebs-csi-controller}
spec:
  replicas: 2
  selector:
    matchLabels: {app: ebs-csi-controller}
  template:
    metadata:
      labels: {app: ebs-csi-controller, app.kubernetes.io/managed-by: EKS}
    spec:
      serviceAccountName: ebs-csi-controller-sa
      containers:
        - name: ebs-plugin
          image: example.com/driver
          args: [controller, --endpoint=$(CSI_ENDPOINT), --k8s-tag-cluster-id=prod, --user-agent-extra=eks]
          env:
            - {name: CSI_ENDPOINT, value: "unix:///sockets/csi.sock"}
          volumeMounts:
            - {name: socket-dir, mountPath: /sockets}
        - name: csi-provisioner
          image: example.com/sidecar
          args: [--leader-election=true, --default-fstype=xfs, --timeout=60s]
      volumes:
        - {name: socket-dir, emptyDir: {}}
