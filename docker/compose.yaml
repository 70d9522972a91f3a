# OpenSearch, the proxy and `cbir sync --watch`, reachable from this machine only. See docs/deployment.md.
name: cbir

x-cbir: &cbir
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    CBIR_URL: http://opensearch:9200
    CBIR_ALLOW: public,/pictures
  volumes:
    - type: bind
      source: ${PICTURES:?set PICTURES to the absolute path of your pictures}
      target: /pictures
      read_only: true
    - kernels:/var/cache/numba
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  depends_on:
    opensearch:
      condition: service_healthy

services:
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    environment:
      discovery.type: single-node
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    ulimits:
      nofile: 65536
    volumes: ["indices:/usr/share/opensearch/data"]
    ports: ["127.0.0.1:9200:9200"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=2s"]
      interval: 5s
      start_period: 2m

  proxy:
    <<: *cbir
    command: [serve]
    ports: ["127.0.0.1:9201:9201"]
    stop_grace_period: 65s  # Past shutdown_timeout.
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9201/_cbir/health')"]
      interval: 15s
      start_period: 2m

  sync:
    <<: *cbir
    command: [sync, "${INDEX:-products}", --watch]

volumes:
  indices:
  kernels:
