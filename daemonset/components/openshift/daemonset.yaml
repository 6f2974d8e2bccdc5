apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
spec:
  template:
    metadata:
      annotations:
        openshift.io/required-scc: nodeagent
    spec:
      containers:
        - name: nodeagent
          env:
            - name: NODEAGENT_WEB_CONFIG_FILE
              value: /etc/nodeagent/web/web.yaml
          securityContext:
            # container_t may not read the host's logs or use its sockets, and they must never be relabelled.
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: web-config, mountPath: /etc/nodeagent/web, readOnly: true}
            - {name: tls, mountPath: /etc/nodeagent/tls, readOnly: true}
      volumes:
        - name: web-config
          configMap:
            name: nodeagent-web
        - name: tls
          secret:
            secretName: nodeagent-tls
