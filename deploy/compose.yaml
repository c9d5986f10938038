# One node and its PostgreSQL:
#
#   SKUD_DB_PASSWORD=... docker compose -f deploy/compose.yaml up --build
#
# To use it, a container mounts the `socket` volume at /run/skud, joins group 10001, and sets
# SKUD_ADDRESS=unix:/run/skud/skud.sock.
services:
  skud:
    build:
      context: ..
    image: skud:0.2.0
    command: ["--metrics", "0.0.0.0:9464"]
    environment:
      SKUD_FLEET: postgresql://skud@postgres/skud
      PGPASSWORD: ${SKUD_DB_PASSWORD:?choose a password for PostgreSQL}
    ports:
      - "127.0.0.1:9464:9464"
    volumes:
      - socket:/run/skud
      - state:/var/lib/skud
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    # It need not wait for PostgreSQL to be ready: it joins the fleet when it can.
    depends_on: [postgres]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: skud
      POSTGRES_PASSWORD: ${SKUD_DB_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --username=skud]
    restart: unless-stopped

volumes:
  socket:
  state:
  postgres:
