resources: [../../worker]
nameSuffix: -aarch64
labels:
  - {pairs: {app.kubernetes.io/component: aarch64}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-aarch64}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: aarch64}
