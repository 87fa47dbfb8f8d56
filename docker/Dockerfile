# From the top of the checkout: docker build -f docker/Dockerfile --target daemon -t accelfarm/daemon .
# The other targets are worker-TARGET, one for each of accelfarm's own.
ARG BASE=debian:bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2

FROM $BASE AS build
WORKDIR /build/accelfarm
COPY debian/control debian/control
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get build-dep -y --no-install-recommends .
COPY . .
RUN DEB_BUILD_OPTIONS="nocheck noautodbgsym" dpkg-buildpackage --build=binary --no-sign --jobs=auto

FROM $BASE AS runtime
COPY docker/add-packages /usr/local/sbin/
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent accelfarm && \
    install -d -o accelfarm -g accelfarm -m 700 /var/lib/accelfarm /var/lib/accelfarm-worker /run/accelfarm-keys
COPY --from=build /build/*.deb /packages/
RUN add-packages ca-certificates systemd-standalone-sysusers tini /packages/accelfarm_*.deb

FROM $MICROMAMBA AS micromamba

FROM runtime AS daemon
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN add-packages bubblewrap curl ninja-build openssh-client skopeo /packages/accelfarmd_*.deb
# The worker, to hand out. Installing its package would bring compilers.
RUN dpkg-deb --fsys-tarfile /packages/accelfarm-worker_*.deb | tar -x -C / ./usr/bin ./usr/libexec ./usr/share/accelfarm
COPY docker/make-bucket docker/make-worker-key /usr/local/bin/
# So that 'accelfarm' within the container is the farm's admin.
ENV ACCELFARM_CONFIG=/var/lib/accelfarm/client.json ACCELFARM_CACHE_DIR=/tmp/accelfarm
USER 10001:10001
VOLUME /var/lib/accelfarm
EXPOSE 7440
ENTRYPOINT ["tini", "--", "accelfarmd", "--state=/var/lib/accelfarm", "--listen=0.0.0.0:7440", "--no-local-worker"]

FROM runtime AS worker
# The build systems that the recipes run, and what builds download with.
RUN add-packages autoconf automake cmake curl libtool meson pkgconf wget /packages/accelfarm-worker_*.deb
USER 10001:10001
VOLUME /var/lib/accelfarm-worker
ENTRYPOINT ["tini", "--", "accelfarm-worker", "--state=/var/lib/accelfarm-worker", "--config=/run/accelfarm-keys/worker.json"]

FROM worker AS worker-x86-avx512
USER root
RUN add-packages clang libomp-dev
USER 10001:10001

FROM worker AS worker-s390x
USER root
RUN [ "$(dpkg --print-architecture)" = s390x ] || add-packages g++-s390x-linux-gnu gfortran-s390x-linux-gnu qemu-user
USER 10001:10001

FROM worker AS worker-aarch64
USER root
RUN [ "$(dpkg --print-architecture)" = arm64 ] || add-packages g++-aarch64-linux-gnu gfortran-aarch64-linux-gnu qemu-user
USER 10001:10001

FROM worker AS worker-rocm
USER root
RUN add-packages hipcc libamdhip64-dev rocm-device-libs
USER 10001:10001

FROM worker AS worker-intel-gpu
USER root
RUN add-packages intel-opencl-icd libze-dev
USER 10001:10001

# XTDK is not public. The worker finds it where it is mounted, at /opt/xtdk.
FROM worker AS worker-xpu

FROM micromamba AS cuda
ARG CUDA_PACKAGES="cuda-nvcc-impl=12.9 cuda-cuobjdump=12.9"
USER root
RUN micromamba create --yes --quiet --always-copy --prefix /opt/cuda --override-channels --channel conda-forge $CUDA_PACKAGES

FROM worker AS worker-cuda
COPY --from=cuda /opt/cuda /opt/cuda
