# yaml-language-server: $schema=../../.reconciler/schemas/queue.json
apiVersion: reconciler.gitops/v1
kind: Queue
metadata:
  name: research
spec:
  max: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
  defaultTimeLimit: 24h  # a job with no timeLimit of its own is ended then
  permissions:
    paths: ["teams/research/**"]
