# Generated from deploy/helm/decklog by `make manifests`. Do not edit.
---
# Source: decklog/templates/collector.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: decklog-collector
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: collector
  policyTypes: [Ingress]
  ingress:
    - ports:
      - port: 8080
---
# Source: decklog/templates/index.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: decklog-index
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: index
    app.kubernetes.io/version: "0.2.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: index
  policyTypes: [Ingress]
  ingress:
    - ports:
      - port: 8080
---
# Source: decklog/templates/nats.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: decklog-nats
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: nats
  policyTypes: [Ingress]
  ingress:
    - from:
      - namespaceSelector:
          matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values:
            - decklog
        podSelector:
          matchLabels:
            decklog.io/nats-client: "true"
      ports:
      - port: 4222
    - from:
      - podSelector:
          matchLabels:
            app.kubernetes.io/component: nats
            app.kubernetes.io/instance: decklog
            app.kubernetes.io/name: decklog
      ports:
      - port: 6222
---
# Source: decklog/templates/replicator.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: decklog-replicator
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: replicator
  policyTypes: [Ingress]
  ingress:
    - ports:
      - port: 8080
---
# Source: decklog/templates/collector.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: decklog-collector
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: collector
---
# Source: decklog/templates/index.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: decklog-index
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: index
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: index
---
# Source: decklog/templates/nats.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: decklog-nats
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: nats
---
# Source: decklog/templates/replicator.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: decklog-replicator
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: replicator
---
# Source: decklog/templates/credentials.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: decklog-credentials
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: credentials
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-2"}
---
# Source: decklog/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: decklog-collector
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
---
# Source: decklog/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: decklog-replicator
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
---
# Source: decklog/templates/nats-config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: decklog-nats-53383af9
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats-53383af9
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
data:
  nats.conf: |
    server_name: $SERVER_NAME
    listen: "0.0.0.0:4222"
    http: "0.0.0.0:8222"
    # Any object that etcd stores by default fits in one message.
    max_payload: 4MB
    jetstream {
      store_dir: "/data"
      max_memory_store: 0
      max_file_store: 21474836480
      sync_interval: "10s"
    }
    system_account: SYSTEM
    accounts {
      SYSTEM { users: [{user: system, password: $PASSWORD_SYSTEM}] }
      DECKLOG {
        jetstream: enabled
        exports: [
          {service: "$JS.API.>", response_type: stream}
          {service: "$JS.ACK.>"}
          {service: "decklog.progress.*"}
          {service: "decklog.checkup.*", response_type: stream}
          {stream: "decklog.live.>"}
        ]
        imports: [{service: {account: READERS, subject: "decklog.replicators.*"}}]
        users: [
          {user: admin, password: $PASSWORD_ADMIN}
          {
            user: "collector"
            password: $PASSWORD_COLLECTOR
            permissions {
              publish {
                allow: [
                  "$KV.DECKLOG_LEASES_default.>"
                  "$JS.API.DIRECT.GET.KV_DECKLOG_LEASES_default.>"
                  "$JS.FC.KV_DECKLOG_LEASES_default.>"
                  "$JS.FC.*.*.KV_DECKLOG_LEASES_default.>"
                  "$JS.API.STREAM.INFO.KV_DECKLOG_LEASES_default"
                  "$JS.API.STREAM.MSG.GET.KV_DECKLOG_LEASES_default"
                  "$JS.API.CONSUMER.CREATE.KV_DECKLOG_LEASES_default.>"
                  "$JS.API.CONSUMER.INFO.KV_DECKLOG_LEASES_default.*"
                  "$JS.API.CONSUMER.DELETE.KV_DECKLOG_LEASES_default.*"
                  "$JS.API.CONSUMER.MSG.NEXT.KV_DECKLOG_LEASES_default.*"
                  "decklog.log.default.>"
                  "decklog.checkup.default"
                  "$JS.API.STREAM.INFO.DECKLOG_LOG_default"
                  "$JS.API.STREAM.MSG.GET.DECKLOG_LOG_default"
                  "$JS.API.CONSUMER.CREATE.DECKLOG_LOG_default.>"
                  "$JS.API.CONSUMER.INFO.DECKLOG_LOG_default.*"
                  "$JS.API.CONSUMER.DELETE.DECKLOG_LOG_default.*"
                  "$JS.API.CONSUMER.MSG.NEXT.DECKLOG_LOG_default.*"
                  "decklog.sync.default.>"
                  "$JS.API.STREAM.MSG.DELETE.DECKLOG_SYNC_default"
                  "$JS.API.STREAM.INFO.DECKLOG_SYNC_default"
                  "$JS.API.STREAM.MSG.GET.DECKLOG_SYNC_default"
                  "$JS.API.CONSUMER.CREATE.DECKLOG_SYNC_default.>"
                  "$JS.API.CONSUMER.INFO.DECKLOG_SYNC_default.*"
                  "$JS.API.CONSUMER.DELETE.DECKLOG_SYNC_default.*"
                  "$JS.API.CONSUMER.MSG.NEXT.DECKLOG_SYNC_default.*"
                ]
              }
              subscribe {
                allow: [
                  "_INBOX_collector.>"
                  "decklog.checkup.default"
                  "decklog.progress.default"
                ]
              }
              allow_responses: true
            }
          }
        ]
      }
      # NATS does not check a request's reply subject against permissions. In the
      # streams' own account, any reader could have an answer stored in the log.
      READERS {
        exports: [{service: "decklog.replicators.*", response_type: stream}]
        imports: [
          {service: {account: DECKLOG, subject: "$JS.API.>"}}
          {service: {account: DECKLOG, subject: "$JS.ACK.>"}}
          {service: {account: DECKLOG, subject: "decklog.progress.*"}}
          {service: {account: DECKLOG, subject: "decklog.checkup.*"}}
          {stream: {account: DECKLOG, subject: "decklog.live.>"}}
        ]
        users: [
          {
            user: "auditor"
            password: $PASSWORD_AUDITOR
            permissions {
              publish {
                allow: [
                  "$JS.API.STREAM.INFO.DECKLOG_LOG_default"
                  "$JS.API.STREAM.MSG.GET.DECKLOG_LOG_default"
                  "$JS.API.CONSUMER.CREATE.DECKLOG_LOG_default.>"
                  "$JS.API.CONSUMER.INFO.DECKLOG_LOG_default.*"
                  "$JS.API.CONSUMER.DELETE.DECKLOG_LOG_default.*"
                  "$JS.API.CONSUMER.MSG.NEXT.DECKLOG_LOG_default.*"
                  "$JS.ACK.DECKLOG_LOG_default.*.*.*.*.*.*"
                  "$JS.ACK.*.*.DECKLOG_LOG_default.*.*.*.*.*.>"
                  "$JS.API.CONSUMER.LIST.DECKLOG_LOG_default"
                  "$JS.API.STREAM.NAMES"
                  "decklog.checkup.default"
                  "decklog.replicators.default"
                  "$JS.API.CONSUMER.INFO.DECKLOG_SYNC_default.replicator"
                  "$JS.API.INFO"
                  "decklog.progress.default"
                  "decklog.index.default.>"
                ]
              }
              subscribe {
                allow: [
                  "_INBOX.>"
                  "decklog.live.default.>"
                ]
              }
            }
          }
          {
            user: "index"
            password: $PASSWORD_INDEX
            permissions {
              publish {
                allow: [
                  "$JS.API.STREAM.INFO.DECKLOG_LOG_default"
                  "$JS.API.STREAM.MSG.GET.DECKLOG_LOG_default"
                  "$JS.API.CONSUMER.CREATE.DECKLOG_LOG_default.>"
                  "$JS.API.CONSUMER.INFO.DECKLOG_LOG_default.*"
                  "$JS.API.CONSUMER.DELETE.DECKLOG_LOG_default.*"
                  "$JS.API.CONSUMER.MSG.NEXT.DECKLOG_LOG_default.*"
                  "_INBOX.>"
                ]
              }
              subscribe {
                allow: [
                  "_INBOX_index.>"
                  "decklog.index.default.>"
                ]
              }
            }
          }
          {
            user: "replicator"
            password: $PASSWORD_REPLICATOR
            permissions {
              publish {
                allow: [
                  "$JS.API.STREAM.INFO.DECKLOG_SYNC_default"
                  "$JS.API.STREAM.MSG.GET.DECKLOG_SYNC_default"
                  "$JS.API.CONSUMER.CREATE.DECKLOG_SYNC_default.>"
                  "$JS.API.CONSUMER.INFO.DECKLOG_SYNC_default.*"
                  "$JS.API.CONSUMER.DELETE.DECKLOG_SYNC_default.*"
                  "$JS.API.CONSUMER.MSG.NEXT.DECKLOG_SYNC_default.*"
                  "$JS.ACK.DECKLOG_SYNC_default.*.*.*.*.*.*"
                  "$JS.ACK.*.*.DECKLOG_SYNC_default.*.*.*.*.*.>"
                ]
              }
              subscribe {
                allow: [
                  "_INBOX_replicator.>"
                  "decklog.replicators.default"
                ]
              }
              allow_responses: true
            }
          }
        ]
      }
    }
---
# Source: decklog/templates/reading.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: decklog-reading
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: reading
    app.kubernetes.io/version: "0.2.0"
data:
  installation.json: '{"clusterName":"default","credentials":"decklog-credentials","externalURL":"","name":"decklog","readers":[],"servers":1,"tls":false}'
---
# Source: decklog/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: decklog-collector.decklog
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: ["kube-system"], verbs: [get]}
---
# Source: decklog/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: decklog-replicator.decklog
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, create, update, delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [decklog.io], resources: [secretgenerators], verbs: [get, list]}
  - {apiGroups: [decklog.io], resources: [secretgenerators/status], verbs: [update]}
---
# Source: decklog/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: decklog-collector.decklog
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: decklog-collector.decklog}
subjects:
  - {kind: ServiceAccount, name: decklog-collector, namespace: "decklog"}
---
# Source: decklog/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: decklog-replicator.decklog
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: decklog-replicator.decklog}
subjects:
  - {kind: ServiceAccount, name: decklog-replicator, namespace: "decklog"}
---
# Source: decklog/templates/credentials.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: decklog-credentials.decklog
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: credentials
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-2"}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: ["decklog-credentials","decklog-login"], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
# Source: decklog/templates/reading.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: decklog-reading
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: reading
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [decklog-reading], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [decklog-login], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], resourceNames: ["decklog-nats-0"], verbs: [get, create]}
---
# Source: decklog/templates/credentials.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: decklog-credentials.decklog
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: credentials
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-2"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: decklog-credentials.decklog}
subjects:
  - {kind: ServiceAccount, name: decklog-credentials, namespace: "decklog"}
---
# Source: decklog/templates/collector.yaml
apiVersion: v1
kind: Service
metadata:
  name: decklog-collector
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: decklog/templates/index.yaml
apiVersion: v1
kind: Service
metadata:
  name: decklog-index
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: index
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: index
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: decklog/templates/nats.yaml
apiVersion: v1
kind: Service
metadata:
  name: decklog-nats
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  selector:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats
  ports:
    - {name: client, port: 4222, targetPort: client, appProtocol: tcp}
---
# Source: decklog/templates/nats.yaml
apiVersion: v1
kind: Service
metadata:
  name: decklog-nats-peers
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats-peers
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats
  ports:
    - {name: route, port: 6222, targetPort: route, appProtocol: tcp}
---
# Source: decklog/templates/replicator.yaml
apiVersion: v1
kind: Service
metadata:
  name: decklog-replicator
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: decklog/templates/collector.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decklog-collector
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: collector
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: collector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decklog
        app.kubernetes.io/instance: "decklog"
        app.kubernetes.io/component: collector
        app.kubernetes.io/version: "0.2.0"
        decklog.io/nats-client: "true"
    spec:
      serviceAccountName: decklog-collector
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: collector
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: collector
      containers:
        - name: collector
          image: "decklog:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
          - collector
          - --log=true
          - --sync-feed=true
          - --key-file=/etc/decklog/key/decklog.key
          - --listen=:8080
          - --cluster-name=default
          - --log-level=info
          - --nats-url=nats://decklog-nats.decklog.svc:4222
          - --nats-inbox-prefix=_INBOX_collector
          - --nats-user=collector
          env:
          - name: GOMEMLIMIT
            value: "429496729"
          - name: DECKLOG_NATS_PASSWORD
            valueFrom:
              secretKeyRef:
                key: collector
                name: decklog-credentials
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: metrics
              scheme: HTTP
            timeoutSeconds: 5
          ports:
          - containerPort: 8080
            name: metrics
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
              scheme: HTTP
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /etc/decklog/key
            name: key
            readOnly: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: key
          secret:
            defaultMode: 288
            items:
            - key: decklog.key
              path: decklog.key
            secretName: decklog-credentials
---
# Source: decklog/templates/replicator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: decklog-replicator
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: replicator
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: replicator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decklog
        app.kubernetes.io/instance: "decklog"
        app.kubernetes.io/component: replicator
        app.kubernetes.io/version: "0.2.0"
        decklog.io/nats-client: "true"
    spec:
      serviceAccountName: decklog-replicator
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: replicator
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: replicator
      containers:
        - name: replicator
          image: "decklog:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
          - replicator
          - --deletion-policy=Delete
          - --listen=:8080
          - --cluster-name=default
          - --log-level=info
          - --nats-url=nats://decklog-nats.decklog.svc:4222
          - --nats-inbox-prefix=_INBOX_replicator
          - --nats-user=replicator
          env:
          - name: GOMEMLIMIT
            value: "214748364"
          - name: POD_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          - name: DECKLOG_NATS_PASSWORD
            valueFrom:
              secretKeyRef:
                key: replicator
                name: decklog-credentials
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: metrics
              scheme: HTTP
            timeoutSeconds: 5
          ports:
          - containerPort: 8080
            name: metrics
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
              scheme: HTTP
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 100m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: decklog/templates/index.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: decklog-index
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: index
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  serviceName: decklog-index
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes:
        - ReadWriteOnce
        resources:
          requests:
            storage: 20Gi
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: index
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decklog
        app.kubernetes.io/instance: "decklog"
        app.kubernetes.io/component: index
        app.kubernetes.io/version: "0.2.0"
        decklog.io/nats-client: "true"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: index
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: index
      containers:
        - name: index
          image: "decklog:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
          - index
          - --index-dir=/data
          - --listen=:8080
          - --cluster-name=default
          - --log-level=info
          - --nats-url=nats://decklog-nats.decklog.svc:4222
          - --nats-inbox-prefix=_INBOX_index
          - --nats-user=index
          env:
          - name: GOMEMLIMIT
            value: "322122547"
          - name: DECKLOG_NATS_PASSWORD
            valueFrom:
              secretKeyRef:
                key: index
                name: decklog-credentials
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: metrics
              scheme: HTTP
            timeoutSeconds: 5
          ports:
          - containerPort: 8080
            name: metrics
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
              scheme: HTTP
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /data
            name: data
          resources:
            limits:
              memory: 384Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: decklog/templates/nats.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: decklog-nats
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: nats
    app.kubernetes.io/version: "0.2.0"
  annotations: {argocd.argoproj.io/sync-wave: "-1"}
spec:
  serviceName: decklog-nats-peers
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: decklog
      app.kubernetes.io/instance: "decklog"
      app.kubernetes.io/component: nats
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decklog
        app.kubernetes.io/instance: "decklog"
        app.kubernetes.io/component: nats
        app.kubernetes.io/version: "0.2.0"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: nats
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: decklog
              app.kubernetes.io/instance: "decklog"
              app.kubernetes.io/component: nats
      containers:
        - name: nats
          image: "docker.io/library/nats:2.15.3-alpine"
          imagePullPolicy: IfNotPresent
          args:
          - --config
          - /etc/nats-config/nats.conf
          env:
          - name: GOMEMLIMIT
            value: "1717986918"
          - name: POD_NAME
            valueFrom:
              fieldRef:
                fieldPath: metadata.name
          - name: SERVER_NAME
            value: '''$(POD_NAME)'''
          - name: RAW_PASSWORD_ADMIN
            valueFrom:
              secretKeyRef:
                key: admin
                name: decklog-credentials
          - name: PASSWORD_ADMIN
            value: '''$(RAW_PASSWORD_ADMIN)'''
          - name: RAW_PASSWORD_SYSTEM
            valueFrom:
              secretKeyRef:
                key: system
                name: decklog-credentials
          - name: PASSWORD_SYSTEM
            value: '''$(RAW_PASSWORD_SYSTEM)'''
          - name: RAW_PASSWORD_ROUTE
            valueFrom:
              secretKeyRef:
                key: route
                name: decklog-credentials
          - name: PASSWORD_ROUTE
            value: '''$(RAW_PASSWORD_ROUTE)'''
          - name: RAW_PASSWORD_AUDITOR
            valueFrom:
              secretKeyRef:
                key: auditor
                name: decklog-credentials
          - name: PASSWORD_AUDITOR
            value: '''$(RAW_PASSWORD_AUDITOR)'''
          - name: RAW_PASSWORD_COLLECTOR
            valueFrom:
              secretKeyRef:
                key: collector
                name: decklog-credentials
          - name: PASSWORD_COLLECTOR
            value: '''$(RAW_PASSWORD_COLLECTOR)'''
          - name: RAW_PASSWORD_INDEX
            valueFrom:
              secretKeyRef:
                key: index
                name: decklog-credentials
          - name: PASSWORD_INDEX
            value: '''$(RAW_PASSWORD_INDEX)'''
          - name: RAW_PASSWORD_REPLICATOR
            valueFrom:
              secretKeyRef:
                key: replicator
                name: decklog-credentials
          - name: PASSWORD_REPLICATOR
            value: '''$(RAW_PASSWORD_REPLICATOR)'''
          livenessProbe:
            httpGet:
              path: /healthz?js-enabled-only=true
              port: monitor
            periodSeconds: 30
            timeoutSeconds: 5
          ports:
          - containerPort: 4222
            name: client
          - containerPort: 6222
            name: route
          - containerPort: 8222
            name: monitor
          readinessProbe:
            httpGet:
              path: /healthz?js-server-only=true
              port: monitor
            timeoutSeconds: 5
          startupProbe:
            failureThreshold: 360
            httpGet:
              path: /healthz
              port: monitor
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /etc/nats-config
            name: config
            readOnly: true
          - mountPath: /data
            name: single
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 200m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - configMap:
            name: decklog-nats-53383af9
          name: config
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: single}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
# Source: decklog/templates/credentials.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: decklog-credentials-b4f0a9d3
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: credentials
    app.kubernetes.io/version: "0.2.0"
  annotations:
    argocd.argoproj.io/sync-wave: "-2"
spec:
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decklog
        app.kubernetes.io/instance: "decklog"
        app.kubernetes.io/component: credentials
        app.kubernetes.io/version: "0.2.0"
    spec:
      serviceAccountName: decklog-credentials
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      restartPolicy: Never
      containers:
        - name: credentials
          image: "decklog:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
          - credentials
          - decklog-credentials
          - --namespace=decklog
          - --wait=2m
          - --key
          - --passwords=admin,system,route,auditor,collector,index,replicator
          - --share=auditor=decklog-login
          env:
          - name: GOMEMLIMIT
            value: "107374182"
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: decklog/templates/setup.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: decklog-setup-d6f9d9d8
  namespace: "decklog"
  labels:
    app.kubernetes.io/name: decklog
    app.kubernetes.io/instance: "decklog"
    app.kubernetes.io/component: setup
    app.kubernetes.io/version: "0.2.0"
spec:
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: decklog
        app.kubernetes.io/instance: "decklog"
        app.kubernetes.io/component: setup
        app.kubernetes.io/version: "0.2.0"
        decklog.io/nats-client: "true"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      restartPolicy: Never
      containers:
        - name: setup
          image: "decklog:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
          - setup
          - --wait=3m
          - --replicas=1
          - --rollback-safe
          - --retention=90d
          - --max-bytes=17179869184
          - --cluster-name=default
          - --log-level=info
          - --nats-url=nats://decklog-nats.decklog.svc:4222
          - --nats-inbox-prefix=_INBOX_admin
          - --nats-user=admin
          env:
          - name: GOMEMLIMIT
            value: "107374182"
          - name: DECKLOG_NATS_PASSWORD
            valueFrom:
              secretKeyRef:
                key: admin
                name: decklog-credentials
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
