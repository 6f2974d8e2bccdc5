apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
  labels: {app.kubernetes.io/name: nodeagent}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodeagent}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10% # a bad release stops there, and the other nodes are still watched
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodeagent}
    spec:
      serviceAccountName: nodeagent
      # The agent looks at the node's own links and routes, and must start when the CNI cannot make a pod's network.
      hostNetwork: true
      # Cluster DNS is itself behind a service VIP.
      dnsPolicy: Default
      # A Service named nodeagent would otherwise set NODEAGENT_ variables, which are the agent's options.
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: nodeagent
          image: nodeagent
          # A restart on a broken node must not wait for a registry.
          imagePullPolicy: IfNotPresent
          env:
            # Variables, unlike arguments, also reach `kubectl exec POD -- nodeagent diagnose`.
            - name: NODEAGENT_HOST_ROOT
              value: /host
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODEAGENT_CANARY_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: NODEAGENT_WEB_READER_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          # Any option, such as NODEAGENT_API_SERVER. The ConfigMap is yours, so applying these files never resets it.
          envFrom:
            - configMapRef:
                name: nodeagent
                optional: true
          ports:
            - name: http
              containerPort: 9068
              hostPort: 9068
          # No liveness or startup probe: with a full conntrack or neighbour table, even loopback takes no connection.
          # The agent ends by itself when it has been stuck for two minutes. /healthz is about the agent alone.
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: http, path: /healthz}
            periodSeconds: 10
            timeoutSeconds: 10
          # No CPU limit: a throttled agent is too late to time a probe, and reports unknown.
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 256Mi # with room for `kubectl exec` of diagnose or trace
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Added capabilities reach root alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            capabilities:
              drop: [ALL]
              add:
                - DAC_OVERRIDE # OVS's logs and sockets belong to its own user, whose ids differ between nodes
                - NET_RAW # to ping the node's router where net.ipv4.ping_group_range forbids ping sockets
          volumeMounts:
            - {name: state, mountPath: /var/lib/nodeagent}
            - {name: ovs-logs, mountPath: /host/var/log/openvswitch, readOnly: true}
            - {name: pod-logs, mountPath: /host/var/log/pods, readOnly: true}
            - {name: ovs-run, mountPath: /host/run/openvswitch, readOnly: true}
            - {name: ovn-run, mountPath: /host/run/ovn, readOnly: true}
            - {name: ovn-ic-run, mountPath: /host/run/ovn-ic, readOnly: true}
            - {name: multus-run, mountPath: /host/run/multus, readOnly: true}
      # DirectoryOrCreate lets the pod start where a release lacks a folder, at the price of an empty one on the node.
      volumes:
        # The last known Node and API addresses, for a restart during an outage.
        - name: state
          hostPath: {path: /var/lib/nodeagent, type: DirectoryOrCreate}
        # ovs-vswitchd's log: flow loops, stalls, dropped packets.
        - name: ovs-logs
          hostPath: {path: /var/log/openvswitch, type: DirectoryOrCreate}
        # ovn-controller and ovnkube log nowhere else, and their folder's name changes with each pod.
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
        # OVS's database and control sockets: bridges, ports, the chassis id.
        - name: ovs-run
          hostPath: {path: /run/openvswitch, type: DirectoryOrCreate}
        # ovn-controller's socket, up to OpenShift 4.13.
        - name: ovn-run
          hostPath: {path: /run/ovn, type: DirectoryOrCreate}
        # The same from 4.14, with the southbound database, which knows mp0's port and the API servers' addresses.
        - name: ovn-ic-run
          hostPath: {path: /run/ovn-ic, type: DirectoryOrCreate}
        # Multus's socket. Its pod has no probe, so nothing else shows that it is frozen.
        - name: multus-run
          hostPath: {path: /run/multus, type: DirectoryOrCreate}
