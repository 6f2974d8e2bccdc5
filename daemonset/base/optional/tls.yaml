# No traffic passes through this Service. The service CA issues certificates only for a Service.
apiVersion: v1
kind: Service
metadata:
  name: nodeagent
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: nodeagent-tls
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: nodeagent
  ports:
    - name: http
      port: 9068
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeagent-web
data:
  web.yaml: |
    tls_server_config:
      cert_file: /etc/nodeagent/tls/tls.crt
      key_file: /etc/nodeagent/tls/tls.key
