resources: [../../worker]
nameSuffix: -intel-gpu
labels:
  - {pairs: {app.kubernetes.io/component: intel-gpu}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-intel-gpu}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: intel-gpu}
