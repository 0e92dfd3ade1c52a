# Two nodes on one Postgres. Set the three variables below, then run `docker compose up --build`.
# The nodes answer at 127.0.0.1:8081 and 127.0.0.1:8082; either serves any call for any task.

x-node: &node
  build: .
  restart: unless-stopped
  stop_grace_period: 15s
  read_only: true
  depends_on:
    postgres:
      condition: service_healthy

x-environment: &environment
  TASKHOLD_DATABASE: postgres://taskhold@postgres/taskhold
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  TASKHOLD_API_KEY: ${TASKHOLD_API_KEY:?choose the key that clients will send}
  TASKHOLD_SECRET_KEY: ${TASKHOLD_SECRET_KEY:?make one with taskhold keygen}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: taskhold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, taskhold]
      interval: 2s
      retries: 30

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
