apiVersion: reconciler.gitops/v1
kind: Queue
metadata:
  name: vision
spec:
  namespace: vision
  max: {nvidia.com/gpu: 32, cpu: 384, memory: 3Ti} # of all flavors together
  flavors: # in order of preference
    - {name: h100, min: {nvidia.com/gpu: 12}, max: {nvidia.com/gpu: 16}}
    - a100
  perUser: {max: {nvidia.com/gpu: 24}}
  budget: {period: week, hours: {nvidia.com/gpu: 1000}}
  defaultTimeLimit: 2h
  state: open
  onRemove: finish
  keepFinished: {succeeded: 1h, failed: 3d}
  permissions:
    paths: ["teams/vision/**"]
    maxPriority: high
