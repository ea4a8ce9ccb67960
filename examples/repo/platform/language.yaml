apiVersion: reconciler.gitops/v1
kind: Queue
metadata:
  name: language
spec:
  namespace: language
  max: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi}
  flavors:
    - {name: h100, min: {nvidia.com/gpu: 8}}
  defaultTimeLimit: 2h
  state: open
  onRemove: finish
  keepFinished: {succeeded: 1h, failed: 3d}
  permissions:
    paths: ["teams/language/**"]
    maxPriority: high
