# Two nodes on one Postgres, with a Python worker. docs/deploying.md shows how to set the five secrets
# and start it. The nodes answer at 127.0.0.1:8081 and 127.0.0.1:8082, and either serves any call for
# any task. The console is at http://127.0.0.1:8081/console, and asks for ADMIN_KEY.

x-node: &node
  build: .
  restart: unless-stopped
  stop_grace_period: 15s
  read_only: true
  # The whole folder is mounted, because a mounted file would not follow an editor that replaces it.
  volumes: ["./deploy:/etc/taskhold:ro"]
  depends_on:
    postgres:
      condition: service_healthy

x-environment: &environment
  TASKHOLD_CONFIG: /etc/taskhold/taskhold.toml
  TASKHOLD_DATABASE: postgres://taskhold@postgres/taskhold
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
  TASKHOLD_API_KEY: ${TASKHOLD_API_KEY:?choose the key that clients will send}
  TASKHOLD_SECRET_KEY: ${TASKHOLD_SECRET_KEY:?set it to 64 random hex digits}
  ADMIN_KEY: ${ADMIN_KEY:?choose the key for the console and the admin API}
  WORKER_SECRET: &worker-secret ${WORKER_SECRET:?choose the secret that the nodes share with the worker}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: taskhold
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, taskhold]
      interval: 2s
      retries: 30

  worker:
    build:
      context: .
      dockerfile: deploy/worker.Dockerfile
    restart: unless-stopped
    stop_grace_period: 35s
    read_only: true
    environment:
      WORKER_SECRET: *worker-secret

  node-1:
    <<: *node
    environment:
      <<: *environment
      TASKHOLD_PUBLIC_URL: ${TASKHOLD_PUBLIC_URL:-http://127.0.0.1:8081}
    ports: ["127.0.0.1:8081:8080"]

  node-2:
    <<: *node
    environment:
      <<: *environment
      TASKHOLD_PUBLIC_URL: ${TASKHOLD_PUBLIC_URL:-http://127.0.0.1:8082}
    ports: ["127.0.0.1:8082:8080"]

volumes:
  postgres:
