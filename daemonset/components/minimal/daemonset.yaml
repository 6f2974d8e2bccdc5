apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
spec:
  template:
    spec:
      containers:
        - name: nodeagent
          securityContext:
            capabilities:
              add: [DAC_OVERRIDE]
          volumeMounts:
            - {mountPath: /host/var/log/pods, $patch: delete}
            - {mountPath: /host/run/openvswitch, $patch: delete}
            - {mountPath: /host/run/ovn, $patch: delete}
            - {mountPath: /host/run/ovn-ic, $patch: delete}
            - {mountPath: /host/run/multus, $patch: delete}
      volumes:
        - {name: pod-logs, $patch: delete}
        - {name: ovs-run, $patch: delete}
        - {name: ovn-run, $patch: delete}
        - {name: ovn-ic-run, $patch: delete}
        - {name: multus-run, $patch: delete}
