# The base, with the pages behind a login. docs/pages-in-cluster.md says what to fill in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: reconciler, namespace: reconciler-system}
      spec:
        template:
          spec:
            containers:
              - name: reconciler
                env:
                  - {name: RECONCILER_UI, value: "true"}
                  - {name: RECONCILER_LISTEN, value: "127.0.0.1:8081"}
                  - {name: RECONCILER_ALLOW_HOST, value: jobs.example}
                ports: null
                # The kubelet cannot reach loopback. A probe through the proxy would fail whenever the proxy does.
                livenessProbe:
                  httpGet: null
                  exec:
                    command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/healthz')"]
                readinessProbe:
                  httpGet: null
                  exec:
                    command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8081/readyz')"]
                resources:
                  requests: {memory: 1Gi}
              - name: login
                image: registry.example/oauth2-proxy:v7
                args:
                  - --http-address=0.0.0.0:8080
                  - --upstream=http://127.0.0.1:8081/
                  - --provider=oidc
                  - --oidc-issuer-url=https://login.example
                  - --redirect-url=https://jobs.example/oauth2/callback
                  - --email-domain=example.com
                  - --skip-auth-route=POST=^/webhook$
                  - --skip-auth-route=GET=^/metrics$
                envFrom:
                  - secretRef: {name: reconciler-login}
                ports:
                  - {name: http, containerPort: 8080}
                securityContext:
                  runAsUser: 65532
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
