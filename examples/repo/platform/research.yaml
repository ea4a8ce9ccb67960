apiVersion: reconciler.gitops/v1
kind: Queue
metadata:
  name: research
spec:
  namespace: research
  max: {nvidia.com/gpu: 128, cpu: 1536, memory: 12Ti}
  flavors:
    - {name: h100, min: {nvidia.com/gpu: 128}}
  budget: {period: week, hours: {nvidia.com/gpu: 4000}}
  defaultTimeLimit: 2h
  state: open
  onRemove: finish
  keepFinished: {succeeded: 1h, failed: 3d}
  permissions:
    paths: ["teams/research/**"]
    maxPriority: high
