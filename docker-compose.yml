# The cluster profile on one machine. docs/cluster.md says how to start it.

x-logging: &logging
  driver: json-file # Docker's default, which by itself never rotates
  options: {max-size: 10m, max-file: "5"}

x-tidegate: &tidegate
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  logging: *logging
  env_file: .env # the two passwords, and further settings, such as TIDEGATE_URL and TIDEGATE_SECRET_...
  environment:
    # The passwords stand apart, since a URL would give a meaning to / # ? @ and %.
    DATABASE_URL: postgres://tidegate@postgres:5432/tidegate
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put a random one in .env; see docs/cluster.md}
    REDIS_URL: redis://redis:6379/0
    TIDEGATE_REDIS_PASSWORD: ${REDIS_PASSWORD:?Put a random one in .env; see docs/cluster.md}
    PULSAR_URL: pulsar://pulsar:6650
  volumes:
    - home:/data # the generated secret key, which all processes share
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    pulsar: {condition: service_healthy}

x-checked: &checked
  interval: 30s
  timeout: 20s
  start_period: 2m

services:
  web:
    <<: *tidegate
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${WEB_ADDRESS:-127.0.0.1}:8000:8000
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]

  message_cacher:
    <<: *tidegate
    command: [message_cacher] # any number share the work: --scale message_cacher=4
    healthcheck:
      <<: *checked
      test: [CMD, tidegate, doctor, cacher]

  worker:
    <<: *tidegate
    command: [worker]
    healthcheck:
      <<: *checked
      test: [CMD, tidegate, doctor, worker]

  beat:
    <<: *tidegate
    command: [beat]
    healthcheck:
      <<: *checked
      test: [CMD, tidegate, doctor, worker] # a worker gives its sign of life only when beat asks

  mqtt:
    <<: *tidegate
    command: [mqtt]
    healthcheck:
      <<: *checked
      test: [CMD, tidegate, doctor, mqtt]

  pulsar:
    image: apachepulsar/pulsar:4.2.4
    restart: unless-stopped
    logging: *logging
    command:
      - sh
      - -c
      - bin/apply-config-from-env.py conf/standalone.conf && exec bin/pulsar standalone -nfw -nss --advertised-address pulsar
    environment:
      PULSAR_MEM: -Xms512m -Xmx1g -XX:MaxDirectMemorySize=1g
      # Containers and the host reach the broker under different names.
      PULSAR_PREFIX_advertisedListeners: inside:pulsar://pulsar:6650,host:pulsar://127.0.0.1:6650
      PULSAR_PREFIX_internalListenerName: inside
      PULSAR_PREFIX_bindAddresses: host:pulsar://0.0.0.0:6660
      PULSAR_PREFIX_journalSyncData: "true" # a receipt then survives a power cut
      PULSAR_PREFIX_brokerDeduplicationEnabled: "true" # a producer that reconnects repeats nothing
      # What was read stays for two days, so that a restored backup can catch up.
      PULSAR_PREFIX_defaultRetentionTimeInMinutes: "2880"
      PULSAR_PREFIX_defaultRetentionSizeInMB: "-1"
      PULSAR_PREFIX_keepAliveIntervalSeconds: "5" # frees a frozen cacher's subscriptions within 10 s
    ports:
      - 127.0.0.1:6650:6660 # it has no authentication, so it is for producers on this machine only
    volumes:
      - pulsar:/pulsar/data
    healthcheck:
      <<: *checked
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/admin/v2/namespaces/public/default"]
      interval: 10s

  redis:
    image: redis:7.4.6
    restart: unless-stopped
    logging: *logging
    # All that it holds is made again from the database, so it saves nothing.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?}", --save, "", --maxmemory, 512mb, --maxmemory-policy, volatile-lru]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s

  postgres:
    image: postgres:15.18
    restart: unless-stopped
    logging: *logging
    depends_on:
      check_env: {condition: service_completed_successfully} # it keeps the first password that it is given
    shm_size: 256mb
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: tidegate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tidegate]
      interval: 5s

  # Outside single quotes, Compose takes a $ in .env for a variable, and would cut a secret short.
  check_env:
    image: postgres:15.18
    logging: *logging
    network_mode: none
    volumes:
      - ./.env:/settings/.env:ro
    working_dir: /settings
    entrypoint:
      - sh
      - -c
      - |
        names=$$(grep -E "^[^#=]*(PASSWORD|SECRET|TOKEN)[^=]*= *([^' ].*)?[$$]" .env | cut -d= -f1)
        for name in $$names; do echo "In .env, put the value of $$name in single quotes: it has a dollar sign."; done
        test -z "$$names"

volumes:
  home:
  postgres:
  pulsar:
