# 16 pods of 8 GPUs. torchrun needs no flags, and its flavor tolerates the GPU nodes' taint.
apiVersion: reconciler.gitops/v1
kind: Job
metadata:
  name: pretrain
  annotations:
    reconciler.gitops/simulate-runtime: 3h
spec:
  queue: research
  timeLimit: 4h
  retries: 2
  framework: pytorch
  topology: {preferred: [example.com/rack, example.com/block]}
  tasks:
    - replicas: 16
      image: registry.example/research/pretrain:5.0
      command: [torchrun, pretrain.py, --data, /corpus]
      env:
        HF_TOKEN: {secretKeyRef: {name: hf, key: token}}
      size: whole-node
      sharedMemory: 64Gi
      mounts: [{volume: corpus, path: /corpus}]
