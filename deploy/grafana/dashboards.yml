apiVersion: 1
providers:
  - name: streamfit
    type: file
    options: {path: /etc/grafana/dashboards}
