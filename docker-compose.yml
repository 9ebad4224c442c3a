# docs/deployment.md explains this file.
#
#   docker compose --profile demo up             a simulated robot, on a sidecar of its own
#   FREESPEED_PROFILE=so101 docker compose up    a sidecar for your robot; it starts paused
name: freespeed

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local

x-freespeed: &freespeed
  <<: *confined
  build: .
  depends_on:
    secrets:
      condition: service_completed_successfully

# The image's health check is the sidecar's.
x-client: &client
  <<: *freespeed
  init: true
  healthcheck:
    disable: true

services:
  secrets:
    <<: *client
    depends_on: {}
    restart: "no"
    user: "0:0" # A new volume belongs to root.
    network_mode: none
    entrypoint: [sh, /make-secrets]
    command:
      - /secrets/robot/policy
      - /secrets/robot/driver
      - /secrets/robot/limit
      - /secrets/operator/token
      - /secrets/operator/console
      - /secrets/demo/token
      - /secrets/demo/console
      - /secrets/grafana/password
    volumes:
      - ./deploy/make-secrets:/make-secrets:ro
      - robot-secrets:/secrets/robot
      - operator-secrets:/secrets/operator
      - demo-secrets:/secrets/demo
      - grafana-secrets:/secrets/grafana

  sidecar:
    <<: *freespeed
    environment:
      FREESPEED_PROFILE: ${FREESPEED_PROFILE:-/profiles/unset.toml}
      FREESPEED_RATE: "0" # Containers restart with nobody watching.
      FREESPEED_PLAINTEXT: "true"
      FREESPEED_POLICY_TOKEN_FILE: /secrets/robot/policy
      FREESPEED_DRIVER_TOKEN_FILE: /secrets/robot/driver
      FREESPEED_LIMIT_TOKEN_FILE: /secrets/robot/limit
      FREESPEED_OPERATOR_TOKEN_FILE: /secrets/operator/token
      # These come from your shell or from .env, if they are set there.
      FREESPEED_RULE:
      FREESPEED_MAX_RATE:
      FREESPEED_REQUIRE_LIMIT:
      FREESPEED_HZ:
      FREESPEED_HORIZON:
      FREESPEED_MAX_AGE:
      FREESPEED_POLICY:
      FREESPEED_POLICY_API_KEY:
      FREESPEED_POLICY_TIMEOUT:
      FREESPEED_PROXY: ${FREESPEED_PROXY_STEPS:+0.0.0.0:8001} # On, once it has its steps.
      FREESPEED_PROXY_STEPS:
      FREESPEED_PROXY_ROWS:
      FREESPEED_PROXY_STATE:
      FREESPEED_RECORD:
      FREESPEED_LOG_LEVEL:
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:${FREESPEED_PROXY_PORT:-8001}:8001"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    networks: [robot]
    volumes:
      - ./deploy/profiles:/profiles:ro
      - robot-secrets:/secrets/robot:ro
      - operator-secrets:/secrets/operator:ro
      - recordings:/recordings
      - state:/state

  console:
    <<: *client
    profiles: [console]
    command:
      - console
      - --listen=0.0.0.0:8080
      - --console-token-file=/secrets/operator/console
      - --plaintext
    environment:
      FREESPEED_ADDRESS: sidecar:50051
      FREESPEED_TOKEN_FILE: /secrets/operator/token
    ports: ["127.0.0.1:8080:8080"]
    networks: [robot]
    volumes:
      - operator-secrets:/secrets/operator:ro

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/compose.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    networks: [robot, demo, monitoring]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    depends_on:
      secrets:
        condition: service_completed_successfully
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/freespeed.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    networks: [monitoring]
    tmpfs: [/tmp]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-secrets:/secrets/grafana:ro
      - grafana:/var/lib/grafana

  # The demo shares neither a network nor a token with `sidecar`, and reads none of your variables.
  demo-sidecar:
    <<: *freespeed
    profiles: [demo]
    environment:
      FREESPEED_PROFILE: /profiles/embedded.toml
      FREESPEED_RATE: "1"
      FREESPEED_STATE_DIR: "off"
      FREESPEED_PLAINTEXT: "true"
      FREESPEED_TOKEN_FILE: /secrets/demo/token
    networks: [demo]
    volumes:
      - ./server/freespeed/sim/profile.toml:/profiles/embedded.toml:ro
      - demo-secrets:/secrets/demo:ro

  demo-robot:
    <<: *client
    profiles: [demo]
    build:
      context: .
      args:
        EXTRAS: sim
    depends_on:
      demo-sidecar:
        condition: service_healthy
    command: [demo, --live, "--address=demo-sidecar:50051"]
    environment:
      FREESPEED_TOKEN_FILE: /secrets/demo/token
    networks: [demo]
    tmpfs: [/tmp]
    volumes:
      - demo-secrets:/secrets/demo:ro

  demo-console:
    <<: *client
    profiles: [demo]
    command:
      - console
      - --listen=0.0.0.0:8081
      - --console-token-file=/secrets/demo/console
      - --plaintext
    environment:
      FREESPEED_ADDRESS: demo-sidecar:50051
      FREESPEED_TOKEN_FILE: /secrets/demo/token
    ports: ["127.0.0.1:8081:8081"]
    networks: [demo]
    volumes:
      - demo-secrets:/secrets/demo:ro

networks:
  robot:
  demo:
  monitoring:

volumes:
  robot-secrets:
  operator-secrets:
  demo-secrets:
  grafana-secrets:
  recordings:
  state:
  prometheus:
  grafana:
