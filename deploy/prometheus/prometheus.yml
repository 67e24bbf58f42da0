global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each service. Every worker of the service is an instance of it.
  - job_name: houses
    dns_sd_configs:
      - names: [streamfit]
        type: A
        port: 9464
