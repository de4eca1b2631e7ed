apiVersion: v2
name: tejo
description: The nodes of a Tejo cluster. etcd and the store are yours to bring.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
