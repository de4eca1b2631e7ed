global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tejo
    authorization:
      credentials_file: /run/secrets/read_token
    static_configs:
      - targets: ["a:7878", "b:7878", "c:7878"]
