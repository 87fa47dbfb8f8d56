apiVersion: apps/v1
kind: Deployment
metadata:
  name: accelfarmd
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: accelfarmd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: accelfarmd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          image: accelfarm/daemon
          args: ["--database=$(DATABASE)", "--blobs=$(BLOBS)", "--public-url=$(PUBLIC_URL)"]
          envFrom:
            - secretRef: {name: accelfarmd}
          ports:
            - {name: https, containerPort: 7440}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          # An outage of the bucket fails all replicas at once, and workers that reach none lose their leases.
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            failureThreshold: 12
          # Not /healthz: a restart mends neither the database nor the bucket, and a daemon cannot start without them.
          livenessProbe:
            tcpSocket: {port: https}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi, ephemeral-storage: 25Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/accelfarm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Only a cache: the farm's data and keys are in PostgreSQL and S3.
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: accelfarmd
spec:
  selector: {app.kubernetes.io/name: accelfarmd}
  ports:
    - {name: https, port: 7440, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: accelfarmd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: accelfarmd}
