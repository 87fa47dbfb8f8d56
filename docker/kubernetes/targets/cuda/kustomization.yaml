resources: [../../worker]
nameSuffix: -cuda
labels:
  - {pairs: {app.kubernetes.io/component: cuda}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-cuda}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: cuda}
