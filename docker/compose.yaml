# A whole farm on one machine. docs/containers.md says how to start it, and why workers need what they are given.
name: accelfarm

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-daemon: &daemon
  <<: *confined
  image: accelfarm/daemon
  build: {context: .., dockerfile: docker/Dockerfile, target: daemon}
  pull_policy: build
  read_only: true
  tmpfs: [/tmp]

x-s3: &s3
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: accelfarm
  AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it in docker/.env}

x-worker: &worker
  <<: *confined
  pull_policy: build
  read_only: true
  tmpfs: [/tmp]
  security_opt: ["no-new-privileges:true", "seccomp=./worker-seccomp.json", "apparmor=unconfined", "systempaths=unconfined"]
  volumes: ["keys:/run/accelfarm-keys:ro"]
  networks: [farm]
  stop_grace_period: 1h
  healthcheck:
    test: ["CMD-SHELL", "find /var/lib/accelfarm-worker/alive -mmin -1 | grep -q ."]
    start_period: 2m
  depends_on:
    worker-key: {condition: service_completed_successfully}

services:
  postgres:
    <<: *confined
    image: postgres:15
    user: postgres
    environment:
      POSTGRES_USER: accelfarm
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [storage]
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=accelfarm"]
      interval: 5s
      start_period: 1m

  minio:
    <<: *confined
    image: minio/minio:RELEASE.2025-04-22T22-12-26Z
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: accelfarm
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it in docker/.env}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["blobs:/data"]
    networks: [storage]

  bucket:
    <<: *daemon
    restart: "no"
    entrypoint: [make-bucket, accelfarm]
    environment: *s3
    networks: [storage]
    depends_on: [minio]

  daemon:
    <<: *daemon
    command:
      - --database=postgresql://accelfarm@postgres/accelfarm
      - --blobs=s3://accelfarm/blobs
      - --public-url=${ACCELFARM_PUBLIC_URL:-https://localhost:7440}
      - --max-size=${ACCELFARM_MAX_SIZE:-20G}
    environment:
      <<: *s3
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    ports: ["${ACCELFARM_PUBLISH:-127.0.0.1:7440}:7440"]
    volumes: ["state:/var/lib/accelfarm"]
    networks: [farm, storage]
    healthcheck:
      test: ["CMD", "accelfarm", "status"]
      interval: 10s
      start_period: 1m
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  # Runs beside the daemon, as its admin, and leaves a key in the one volume that workers can read.
  worker-key:
    <<: *daemon
    restart: "no"
    entrypoint: [make-worker-key, "https://daemon:7440", /run/accelfarm-keys/worker.json]
    network_mode: service:daemon
    volumes: ["state:/var/lib/accelfarm:ro", "keys:/run/accelfarm-keys"]
    depends_on:
      daemon: {condition: service_healthy}

  worker-s390x:
    <<: *worker
    image: accelfarm/worker-s390x
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-s390x}

  worker-x86-avx512:
    <<: *worker
    image: accelfarm/worker-x86-avx512
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-x86-avx512}

  worker-cuda:
    <<: *worker
    image: accelfarm/worker-cuda
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-cuda}

  worker-intel-gpu:
    <<: *worker
    image: accelfarm/worker-intel-gpu
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-intel-gpu}

  worker-aarch64:
    <<: *worker
    image: accelfarm/worker-aarch64
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-aarch64}

  worker-rocm:
    <<: *worker
    image: accelfarm/worker-rocm
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-rocm}

  worker-xpu:
    <<: *worker
    image: accelfarm/worker-xpu
    build: {context: .., dockerfile: docker/Dockerfile, target: worker-xpu}
    profiles: [xpu]
    volumes:
      - keys:/run/accelfarm-keys:ro
      - {type: bind, source: "${XTDK:-/opt/xtdk}", target: /opt/xtdk, read_only: true}

networks:
  farm: {}
  storage: {internal: true}

volumes:
  blobs: {}
  database: {}
  keys: {}
  state: {}
