apiVersion: reconciler.gitops/v1
kind: Queue
metadata:
  name: speech
spec:
  namespace: speech
  max: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi}
  flavors:
    - {name: a100, min: {nvidia.com/gpu: 8}}
    - h100
  defaultTimeLimit: 2h
  state: open
  onRemove: stop
  keepFinished: {succeeded: 1h, failed: 3d}
  permissions:
    paths: ["teams/speech/**"]
    maxPriority: high
