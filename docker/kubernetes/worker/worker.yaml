# What the workers of all targets share. Each folder in ../targets gives it a name, an image and a queue.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: accelfarm-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: accelfarm-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: accelfarm-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM a worker finishes what it has.
      terminationGracePeriodSeconds: 3600
      # Kubernetes unmasks /proc only for a pod with a user namespace of its own.
      hostUsers: false
      nodeSelector: {kubernetes.io/arch: amd64}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # The runtime's own profiles forbid the namespaces and mounts that a sandbox is made of.
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}
      containers:
        - name: worker
          image: accelfarm/worker
          # A worker finds its memory limit, but would count all of its node's CPUs.
          args: [--slots=4]
          resources:
            requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 50Gi}
            limits: {memory: 16Gi}
          # The worker touches this file whenever the farm answers its heartbeat.
          readinessProbe:
            exec:
              command: [sh, -c, "find /var/lib/accelfarm-worker/alive -mmin -1 | grep -q ."]
          livenessProbe:
            exec:
              command: [sh, -c, "find /var/lib/accelfarm-worker/alive -mmin -1 | grep -q ."]
            # It reconnects by itself, so a short outage of the farm is no reason to restart it.
            periodSeconds: 60
            timeoutSeconds: 10
            failureThreshold: 10
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            procMount: Unmasked
          volumeMounts:
            - {name: key, mountPath: /run/accelfarm-keys, readOnly: true}
            - {name: state, mountPath: /var/lib/accelfarm-worker}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: key, secret: {secretName: accelfarm-worker-key}}
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: accelfarm-worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: accelfarm-worker}
  # The farm takes work only for toolchains that a worker offers, so one has to stay.
  minReplicas: 1
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: accelfarm_queued_actions
          selector:
            matchLabels: {target: TARGET}
        target: {type: AverageValue, averageValue: "4"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}
