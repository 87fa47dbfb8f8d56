resources: [../../worker]
nameSuffix: -xpu
labels:
  - {pairs: {app.kubernetes.io/component: xpu}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-xpu}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: xpu}
  # XTDK is not public, and comes from a volume of yours. A pod with hostUsers: false cannot mount NFS; see containers.md.
  - target: {kind: Deployment}
    patch: |-
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: xtdk, persistentVolumeClaim: {claimName: xtdk, readOnly: true}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: xtdk, mountPath: /opt/xtdk, readOnly: true}
