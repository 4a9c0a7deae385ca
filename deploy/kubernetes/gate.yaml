# Meets agents and people. Its Secret holds no target's credential.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gate
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: gate }
  template:
    metadata:
      labels: { app.kubernetes.io/component: gate }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: writgate
          image: writgate
          args: [--json, serve, --role, gate, --metrics, "0.0.0.0:8789"]
          env:
            - { name: CREDENTIALS_DIRECTORY, value: /run/secrets/writgate }
          ports:
            - { name: agents, containerPort: 8787 }
            - { name: people, containerPort: 8788 }
            - { name: metrics, containerPort: 8789 }
          # The first start compiles every pinned handler.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
          # Requests still arrive until every node has heard that the pod is leaving.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/writgate/writgate.toml, subPath: writgate.toml, readOnly: true }
            - { name: policies, mountPath: /etc/writgate/policies, readOnly: true }
            - { name: credentials, mountPath: /run/secrets/writgate, readOnly: true }
            - { name: cache, mountPath: /var/cache/writgate }
      volumes:
        - name: config
          configMap: { name: config }
        - name: policies
          configMap: { name: policies }
        - name: credentials
          secret: { secretName: gate, defaultMode: 0440 }
        - name: cache
          emptyDir: { sizeLimit: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: agents
spec:
  selector: { app.kubernetes.io/component: gate }
  ports:
    - { name: agents, port: 8787, targetPort: agents }
---
apiVersion: v1
kind: Service
metadata:
  name: people
spec:
  selector: { app.kubernetes.io/component: gate }
  ports:
    - { name: people, port: 8788, targetPort: people }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: gate }
