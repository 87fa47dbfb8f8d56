resources: [../../worker]
nameSuffix: -s390x
labels:
  - {pairs: {app.kubernetes.io/component: s390x}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-s390x}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: s390x}
