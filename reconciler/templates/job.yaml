# yaml-language-server: $schema=../../.reconciler/schemas/job.json
apiVersion: reconciler.gitops/v1
kind: Job
metadata:
  name: hello
spec:
  queue: research
  run: 1  # a job runs once: `reconciler rerun` raises this to run it again
  timeLimit: 5m
  tasks:
    - image: busybox:1.37
      command: [echo, hello]
      resources: {cpu: 100m, memory: 64Mi}
