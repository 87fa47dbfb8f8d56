resources: [../../worker]
nameSuffix: -rocm
labels:
  - {pairs: {app.kubernetes.io/component: rocm}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-rocm}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: rocm}
