apiVersion: reconciler.gitops/v1
kind: Flavor
metadata:
  name: h100
spec:
  nodeSelector: {gpu: h100}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  topologyLevels: [example.com/rack, example.com/block]
  prices: {nvidia.com/gpu: 2.50} # for one hour
---
apiVersion: reconciler.gitops/v1
kind: Flavor
metadata:
  name: a100
spec:
  nodeSelector: {gpu: a100}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: gpu, value: a100, effect: NoSchedule}
  topologyLevels: [example.com/rack, example.com/block]
  prices: {nvidia.com/gpu: 1.20}
