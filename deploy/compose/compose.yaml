# Gira on three nodes, fed with synthetic events. `./up` starts it.
name: tejo

x-tejo: &tejo
  image: tejo
  pull_policy: never
  restart: on-failure
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  volumes: ["certs:/var/lib/tejo:ro"]
  environment:
    TEJO_SERVER: http://a:7878
    TEJO_TOKEN: ${TOKEN:?start with ./up, which makes the secrets}
    TEJO_READ_TOKEN: ${READ_TOKEN:?}
    TEJO_CLUSTER: etcd://etcd/gira
    TEJO_STORE: s3://tejo/gira?endpoint=http://store:8333
    AWS_ACCESS_KEY_ID: tejo
    AWS_SECRET_ACCESS_KEY: ${PASSWORD:?}
    TEJO_RABBITMQ_USER: tejo
    TEJO_RABBITMQ_PASSWORD: ${PASSWORD:?}
    TEJO_REDIS_PASSWORD: ${PASSWORD:?}

x-node: &node
  <<: *tejo
  restart: unless-stopped
  stop_grace_period: 50s
  depends_on:
    certs: { condition: service_completed_successfully }
    etcd: { condition: service_started }
    bucket: { condition: service_completed_successfully }
  # The node's name is its first argument.
  entrypoint:
    - sh
    - -c
    - >-
      exec tejo serve --node $$0 --host-name $$0 --listen 0.0.0.0:7878 --allow-host rabbitmq,redis --state-dir /tmp/state
      --node-listen 0.0.0.0:7879 --advertise $$0:7879 --node-certs /var/lib/tejo/certs/$$0

services:
  certs:
    <<: *tejo
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    volumes: ["certs:/var/lib/tejo"]
    entrypoint: [sh, -c, "test -d /var/lib/tejo/certs/c || tejo cluster certs --out /var/lib/tejo/certs --nodes a,b,c"]

  a: { <<: *node, command: [a], ports: ["127.0.0.1:7878:7878"] }
  b: { <<: *node, command: [b], ports: ["127.0.0.1:7879:7878"] }
  c: { <<: *node, command: [c], ports: ["127.0.0.1:7880:7878"] }

  weather:
    <<: *tejo
    depends_on:
      certs: { condition: service_completed_successfully }
      redis: { condition: service_started }
    command: [load-weather, --to, "redis://redis"]

  submit:
    <<: *tejo
    depends_on:
      a: { condition: service_started }
      weather: { condition: service_completed_successfully }
      rabbitmq: { condition: service_healthy }
    volumes: ["./gira.toml:/data/gira.toml:ro"]
    entrypoint: [sh, -c, "tejo status gira || tejo submit gira.toml"]

  feed:
    <<: *tejo
    restart: unless-stopped
    depends_on:
      submit: { condition: service_completed_successfully }
    command: >-
      feed --rate 600 --restamp --events 1000000000 --travels amqp://rabbitmq?queue=travels
      --jams amqp://rabbitmq?queue=jams --irregularities amqp://rabbitmq?queue=irregularities

  # It stands for whoever reads the rows, without whom the list would fill Redis.
  reader:
    <<: *tejo
    restart: unless-stopped
    depends_on:
      weather: { condition: service_completed_successfully }
    command: [feed, --from, "redis://redis?list=rows", --to, /dev/null]

  etcd:
    build:
      dockerfile_inline: |
        FROM debian:bookworm-slim
        RUN apt-get update && apt-get install --yes --no-install-recommends etcd-server
        USER etcd
    restart: unless-stopped
    volumes: ["etcd:/var/lib/etcd"]
    command: >-
      etcd --data-dir /var/lib/etcd/tejo --auto-compaction-retention 1h
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://etcd:2379

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    volumes: ["store:/data"]
    environment:
      AWS_ACCESS_KEY_ID: tejo
      AWS_SECRET_ACCESS_KEY: ${PASSWORD:?}
    command: [server, -dir=/data, -s3, -ip=store, -master.telemetry=false, -master.volumeSizeLimitMB=256, -volume.max=100]

  bucket:
    image: chrislusf/seaweedfs:4.18
    restart: on-failure
    depends_on: [store]
    entrypoint: [sh, -c, "printf 's3.bucket.create -name tejo\\ns3.bucket.list\\n' | weed shell -master store:9333 | grep tejo"]

  rabbitmq:
    image: rabbitmq:3.13
    hostname: rabbitmq
    restart: unless-stopped
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    environment:
      RABBITMQ_DEFAULT_USER: tejo
      RABBITMQ_DEFAULT_PASS: ${PASSWORD:?}
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 3s
      retries: 40

  redis:
    image: redis:7.2
    restart: unless-stopped
    user: redis
    volumes: ["redis:/data"]
    environment:
      PASSWORD: ${PASSWORD:?}
    command: [sh, -c, 'echo "requirepass $$PASSWORD" >/tmp/redis.conf && exec redis-server /tmp/redis.conf --appendonly yes']

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    secrets: [read_token]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${PASSWORD:?}
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/tejo.json
    volumes:
      - ./grafana.yml:/etc/grafana/provisioning/datasources/tejo.yml:ro
      - ../monitoring/dashboard.json:/etc/dashboards/tejo.json:ro

secrets:
  read_token: { environment: READ_TOKEN }

volumes: { certs: {}, etcd: {}, store: {}, rabbitmq: {}, redis: {} }
