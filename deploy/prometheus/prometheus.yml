global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: tidewalk
    authorization:
      credentials_file: /secrets/token
    static_configs:
      - targets: ["tidewalk:6066"]
