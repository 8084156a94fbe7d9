# prefixd on :8787, Prometheus on :9090 and Grafana on :3000, published on this host's loopback only.
# Further PREFIXD_* settings go in a .env file beside this one. See docs/deployment.md.
name: prefixd

services:
  prefixd:
    build: .
    image: prefixd:0.1.0
    pull_policy: build
    restart: unless-stopped
    ports: ["127.0.0.1:8787:8787"]
    env_file:
      - path: .env
        required: false
    environment:
      PREFIXD_STORE: redis://redis:6379
      PREFIXD_DRAIN_SECONDS: "120"
      PREFIXD_MAX_BUFFERED_BYTES: "536870912"
    mem_limit: 3584m # for one worker with that buffer: see docs/deployment.md
    stop_grace_period: 135s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [default, store]
    depends_on:
      redis:
        condition: service_healthy

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    # Archives must outlive a restart, and an evicted edit would break its conversation's prefix.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/prefixd.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

networks:
  store:
    internal: true

volumes:
  redis:
  prometheus:
