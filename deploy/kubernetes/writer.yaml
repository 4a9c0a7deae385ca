# The executor that writes. Scaling it to zero stops writes, and leaves reads to the reader.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: writer
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: writer }
  template:
    metadata:
      labels: { app.kubernetes.io/component: writer }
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
          args: [--json, serve, --role, executor, --metrics, "0.0.0.0:8789"]
          env:
            - { name: CREDENTIALS_DIRECTORY, value: /run/secrets/writgate }
          ports:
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
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/writgate/writgate.toml, subPath: writgate.toml, readOnly: true }
            - { name: credentials, mountPath: /run/secrets/writgate, readOnly: true }
            - { name: cache, mountPath: /var/cache/writgate }
      volumes:
        - name: config
          configMap: { name: config }
        - name: credentials
          secret: { secretName: writer, defaultMode: 0440 }
        - name: cache
          emptyDir: { sizeLimit: 1Gi }
