# prefixd as a service that many applications share, at http://prefixd:8787. Any replica can serve any turn.
# Needs the Secret `prefixd`: see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefixd
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: prefixd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prefixd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8787"
    spec:
      terminationGracePeriodSeconds: 330 # outlasts the delay and the drain below
      enableServiceLinks: false
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: prefixd}
      containers:
        - name: prefixd
          image: prefixd:0.1.0
          ports:
            - {name: http, containerPort: 8787}
          env:
            - {name: PREFIXD_DRAIN_DELAY, value: "10"} # until the Service has stopped sending requests
            - {name: PREFIXD_DRAIN_SECONDS, value: "300"}
            - {name: PREFIXD_MAX_BUFFERED_BYTES, value: "536870912"}
            - {name: PREFIXD_REQUIRE_PROXY_KEY, value: "true"}
            - name: PREFIXD_PROXY_KEYS
              valueFrom:
                secretKeyRef: {name: prefixd, key: proxy-keys}
            - name: PREFIXD_STORE
              valueFrom:
                secretKeyRef: {name: prefixd, key: store}
            - name: PREFIXD_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: prefixd, key: admin-token}
            - name: PREFIXD_OPENAI_KEY
              valueFrom:
                secretKeyRef: {name: prefixd, key: openai-key, optional: true}
            - name: PREFIXD_ANTHROPIC_KEY
              valueFrom:
                secretKeyRef: {name: prefixd, key: anthropic-key, optional: true}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 3584Mi} # for the largest bodies, with the buffer above: see docs/deployment.md
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: prefixd
spec:
  selector: {app.kubernetes.io/name: prefixd}
  ports:
    - {name: http, port: 8787, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: prefixd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: prefixd}
