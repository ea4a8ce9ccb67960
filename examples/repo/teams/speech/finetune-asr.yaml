apiVersion: reconciler.gitops/v1
kind: Job
metadata:
  name: finetune-asr
  annotations:
    reconciler.gitops/simulate-runtime: 1h
spec:
  queue: speech
  priority: normal
  timeLimit: 2h
  framework: paddle
  topology: {required: example.com/rack}
  tasks:
    - replicas: 2
      image: registry.example/speech/asr:0.9
      command: [python, -m, paddle.distributed.launch, finetune.py]
      resources: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 2}
      podTemplate:
        spec:
          terminationGracePeriodSeconds: 120 # time to write a checkpoint
