apiVersion: v2
name: aws-provisioner
description: Runs ebs-provisioner or fsx-provisioner, instead of the stock CSI driver's controller or beside it
type: application
version: 0.1.0
appVersion: 0.1.0
