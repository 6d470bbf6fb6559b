apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: old
handler: old
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: plain
handler: runc
