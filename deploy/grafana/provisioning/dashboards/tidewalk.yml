apiVersion: 1
providers:
  - name: tidewalk
    type: file
    options: { path: /etc/grafana/dashboards }
