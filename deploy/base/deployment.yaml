# The Secret `reconciler` is yours to make. Its keys: `repo`; `ssh-key` and `known-hosts` for SSH, `git-credentials` for
# HTTPS, or `github-app-id` and `github-app-key` for a GitHub App, with `github-app-host` unless that is github.com; and
# `webhook-secret` if the Git host is to announce pushes. A key `notify-NAME` holds the address of a receiver of
# notifications.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reconciler
  namespace: reconciler-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: reconciler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reconciler}
    spec:
      serviceAccountName: reconciler
      # A Service named `reconciler` would otherwise set RECONCILER_* variables.
      enableServiceLinks: false
      # Time for a pass and a push, which is given up after 60 seconds of silence.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: reconciler}
      containers:
        - name: reconciler
          image: gitops-reconciler:0.1.0
          args: [reconciler, run]
          env:
            - name: RECONCILER_REPO
              valueFrom:
                secretKeyRef: {name: reconciler, key: repo}
            - name: RECONCILER_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef: {name: reconciler, key: webhook-secret, optional: true}
            - name: RECONCILER_GITHUB_APP_ID
              valueFrom:
                secretKeyRef: {name: reconciler, key: github-app-id, optional: true}
            - name: RECONCILER_GITHUB_APP_HOST
              valueFrom:
                secretKeyRef: {name: reconciler, key: github-app-host, optional: true}
            - {name: RECONCILER_GITHUB_APP_KEY_FILE, value: /var/run/secrets/git/github-app-key}
            - {name: RECONCILER_LISTEN, value: "0.0.0.0:8080"}
            - {name: RECONCILER_FORMAT, value: json}
            - {name: RECONCILER_CACHE, value: /var/cache/reconciler}
            - name: GIT_SSH_COMMAND
              value: >-
                ssh -i /var/run/secrets/git/ssh-key -o IdentitiesOnly=yes -o BatchMode=yes
                -o UserKnownHostsFile=/var/run/secrets/git/known-hosts -o StrictHostKeyChecking=yes
            - {name: GIT_CONFIG_COUNT, value: "1"}
            - {name: GIT_CONFIG_KEY_0, value: credential.helper}
            # Git's `store` helper, kept from writing to its file.
            - name: GIT_CONFIG_VALUE_0
              value: >-
                !f() { test "$1" != get || git credential-store --file=/var/run/secrets/git/git-credentials get; }; f
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 20
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: git, mountPath: /var/run/secrets/git, readOnly: true}
            - {name: cache, mountPath: /var/cache/reconciler}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Readable by any uid. ssh minds the mode of a key only if its own user owns the file, and root owns these.
        - name: git
          secret: {secretName: reconciler, defaultMode: 0444}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: reconciler
  namespace: reconciler-system
  labels: {app.kubernetes.io/name: reconciler}
spec:
  selector: {app.kubernetes.io/name: reconciler}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reconciler
  namespace: reconciler-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: reconciler}
