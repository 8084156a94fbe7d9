# prefixd beside one application (Kubernetes 1.29 or later). It starts before the application and stops
# after it. The application holds only a proxy key; the provider keys stay in the sidecar.
# Needs the Secret `prefixd-sidecar`: see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-app
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: my-app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: my-app}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8787"
    spec:
      terminationGracePeriodSeconds: 150 # the application's own shutdown, then the sidecar's drain
      enableServiceLinks: false
      initContainers:
        - name: prefixd
          image: prefixd:0.1.0
          restartPolicy: Always
          ports:
            - {name: prefixd, containerPort: 8787}
          env:
            - name: PROXY_KEY
              valueFrom:
                secretKeyRef: {name: prefixd-sidecar, key: proxy-key}
            - {name: PREFIXD_PROXY_KEYS, value: "my-app:$(PROXY_KEY)"}
            # Probes and Prometheus need the pod's address, so other pods can reach the port too.
            - {name: PREFIXD_REQUIRE_PROXY_KEY, value: "true"}
            - {name: PREFIXD_DRAIN_SECONDS, value: "25"}
            # One Redis for all pods: a conversation's next turn may arrive at any of them.
            - name: PREFIXD_STORE
              valueFrom:
                secretKeyRef: {name: prefixd-sidecar, key: store}
            - name: PREFIXD_OPENAI_KEY
              valueFrom:
                secretKeyRef: {name: prefixd-sidecar, key: openai-key, optional: true}
            - name: PREFIXD_ANTHROPIC_KEY
              valueFrom:
                secretKeyRef: {name: prefixd-sidecar, key: anthropic-key, optional: true}
            - {name: PREFIXD_MAX_BUFFERED_BYTES, value: "268435456"}
          startupProbe:
            httpGet: {path: /readyz, port: 8787}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 8787}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 2560Mi} # for the largest bodies, with the buffer above: see docs/deployment.md
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: prefixd-tmp, mountPath: /tmp}
      containers:
        - name: app
          image: my-app:1.0.0
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8787/v1"}
            - {name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:8787"}
            - name: OPENAI_API_KEY
              valueFrom:
                secretKeyRef: {name: prefixd-sidecar, key: proxy-key}
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: prefixd-sidecar, key: proxy-key}
      volumes:
        - {name: prefixd-tmp, emptyDir: {}}
