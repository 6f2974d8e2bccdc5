apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent-audit
  labels: {app.kubernetes.io/name: nodeagent-audit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-audit
  labels: {app.kubernetes.io/name: nodeagent-audit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-reader}
subjects:
  - {kind: ServiceAccount, name: nodeagent-audit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-audit
  labels: {app.kubernetes.io/name: nodeagent-audit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-reader}
subjects:
  - {kind: ServiceAccount, name: nodeagent-audit}
---
# A Job fails unless every node is ok, and its log has the report.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nodeagent-audit
  labels: {app.kubernetes.io/name: nodeagent-audit}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 900
      ttlSecondsAfterFinished: 10800 # KubeJobFailed fires for as long as a failed Job exists
      template:
        metadata:
          labels: {app.kubernetes.io/name: nodeagent-audit}
        spec:
          serviceAccountName: nodeagent-audit
          restartPolicy: Never
          enableServiceLinks: false
          nodeSelector:
            kubernetes.io/os: linux
          containers:
            - name: audit
              image: nodeagent
              imagePullPolicy: IfNotPresent
              args: [audit]
              env:
                - name: NODEAGENT_NAMESPACE
                  valueFrom:
                    fieldRef: {fieldPath: metadata.namespace}
              resources:
                requests:
                  cpu: 50m
                  memory: 128Mi
                limits:
                  memory: 1Gi
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532 # the image's own user is root
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile:
                  type: RuntimeDefault
                capabilities:
                  drop: [ALL]
