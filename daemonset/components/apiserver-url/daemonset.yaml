apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
spec:
  template:
    spec:
      containers:
        - name: nodeagent
          volumeMounts:
            - {name: apiserver-url, mountPath: /host/etc/kubernetes/apiserver-url.env, readOnly: true}
      volumes:
        - name: apiserver-url
          hostPath: {path: /etc/kubernetes/apiserver-url.env, type: File}
