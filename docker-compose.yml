# docker compose up                                        SQLite on a volume, at localhost:8000
# docker compose --profile postgres up fitline-postgres    PostgreSQL, at localhost:8001
# docker compose --profile dask up fitline-dask            ./data on Dask, at localhost:8002

x-fitline: &fitline
  build:
    context: .
    dockerfile: service/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Time for running fits to finish.
  stop_grace_period: 610s

x-environment: &environment
  FITLINE_API_KEYS: ${FITLINE_API_KEYS:-}
  FITLINE_PREDICT_KEYS: ${FITLINE_PREDICT_KEYS:-}
  # Safe only while the ports below stay on loopback. Keys, once set, are always required.
  FITLINE_ALLOW_NO_KEYS: "true"
  # The names by which other containers call it.
  FITLINE_ALLOWED_HOSTS: fitline,fitline-postgres,fitline-dask

x-dask: &dask
  <<: *fitline
  build:
    context: .
    dockerfile: service/Dockerfile
    args: {EXTRAS: "[dask]"}
  profiles: [dask]

x-files: &files ${FITLINE_DATA_DIR:-./data}:/files:ro

services:
  fitline:
    <<: *fitline
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/data"]

  fitline-postgres:
    <<: *fitline
    profiles: [postgres]
    environment:
      <<: *environment
      FITLINE_STORE: postgresql://fitline@postgres/fitline
      PGPASSWORD: ${POSTGRES_PASSWORD:-fitline}
    ports: ["127.0.0.1:8001:8000"]
    networks: [default, database]
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15
    profiles: [postgres]
    restart: unless-stopped
    environment:
      POSTGRES_USER: fitline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-fitline}
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fitline]
      interval: 2s
      retries: 30

  fitline-dask:
    <<: *dask
    environment:
      <<: *environment
      FITLINE_DATA_DIR: /files
      FITLINE_DASK_SCHEDULER: tcp://dask-scheduler:8786
    ports: ["127.0.0.1:8002:8000"]
    networks: [default, cluster]
    volumes: ["dask-models:/data", *files]
    depends_on: [dask-scheduler, dask-worker]

  # Whoever reaches the scheduler can run code on the cluster, so it publishes no port.
  dask-scheduler:
    <<: *dask
    command: [dask, scheduler, --host, dask-scheduler, --no-dashboard]
    networks: [cluster]
    healthcheck: {disable: true}

  dask-worker:
    <<: *dask
    command: [dask, worker, "tcp://dask-scheduler:8786", --nthreads, "1", --no-dashboard]
    networks: [cluster]
    volumes: [*files]
    healthcheck: {disable: true}
    depends_on: [dask-scheduler]
    deploy: {replicas: 2}

networks:
  cluster:
    internal: true
  database:
    internal: true

volumes:
  dask-models:
  models:
  postgres:
