resources: [../../worker]
nameSuffix: -x86-avx512
labels:
  - {pairs: {app.kubernetes.io/component: x86-avx512}, includeSelectors: true}
images:
  - {name: accelfarm/worker, newName: accelfarm/worker-x86-avx512}
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/external/metric/selector/matchLabels/target, value: x86-avx512}
