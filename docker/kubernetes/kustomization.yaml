# kubectl apply -k docker/kubernetes. docs/containers.md lists the secrets and the metrics that this needs.
resources:
  - daemon.yaml
  - targets/s390x
  - targets/x86-avx512
  - targets/cuda
  - targets/intel-gpu
  - targets/xpu
  - targets/aarch64
  - targets/rocm
