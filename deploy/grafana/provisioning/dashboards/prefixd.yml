apiVersion: 1
providers:
  - name: prefixd
    type: file
    options:
      path: /etc/grafana/dashboards
