# Start of every object's name.
name: decklog
# Picks the streams. Clusters that share one NATS each need their own.
clusterName: default
logLevel: info

image:
  # No image is published: build one with `make image`, push it, and name it here.
  repository: decklog
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For every pod. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

credentials:
  # A Secret with decklog.key and, for the bundled NATS, a password per login.
  # Without it, a Job makes <name>-credentials in the cluster.
  existingSecret: ""

audit:
  # false leaves only replication, and the bundled NATS then has no volume.
  enabled: true
  # 0 keeps everything. The log holds records half as long again.
  retention: 90d
  # A shorter retention erases records. To allow it, name the retention that it replaces, such as 1y or forever.
  shortenRetention: ""
  # Size at which the log refuses records. Default: 80% of nats.storage.size, or no limit on an outside server.
  maxBytes: ""
  # Record these as well as the namespaces that opt in.
  namespaceSelector: ""
  allNamespaces: false
  # Record only these, with a Role in each and no cluster-wide rights. Needs replicator.enabled=false.
  namespaces: []
  include: []
  exclude: []
  # Kinds without a namespace to record too, such as [clusterrolebindings, nodes], or ["*"].
  clusterScoped: []
  events: false
  keepHeartbeats: false
  keepManagedFields: false
  # Recover the changes that a watch has forgotten from etcd's history, with at most healRate requests a second (0 means 200).
  heal: true
  healRate: 0
  # TYPE:PATH entries. The log keeps them: after removing one here, run `decklog redactions --drop`.
  redact: []
  # After adding a key to an existing log, run `decklog redactions --allow-annotation`.
  harmlessAnnotations: []

# The collector, replicator, index, ui, nats, jobs and each forwarder also take
# nodeSelector, tolerations, affinity, topologySpreadConstraints,
# priorityClassName, podLabels, podAnnotations and extraEnv.
collector:
  replicas: 2
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

replicator:
  enabled: true
  replicas: 2
  # Globs: the only namespaces where sources may live. Empty means any.
  sourceNamespaces: []
  requireConsent: false
  # null means kube-system, argocd, flux-system and decklog's own.
  protectedNamespaces: null
  deletionPolicy: Delete
  # Also obey the annotations of these tools, once they are stopped: reflector, mittwald.
  dialects: []
  kubed:
    clusterName: ""
    # A Secret whose entry `kubeconfig` has the contexts that sync-contexts names.
    kubeconfigSecret: ""
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 6
    targetCPUUtilizationPercentage: 80
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}

# Makes reads of a long log fast. Without it, they give the same answers.
index:
  # null turns it on where the chart makes every login. With credentials.existingSecret, an outside
  # NATS or a client certificate for each login, add the login `index` and then set this to true.
  enabled: null
  # Each has its own volume and a whole index.
  replicas: 1
  storage:
    # As much as the log takes on disk is enough.
    size: 20Gi
    # Default: that of nats.storage.
    storageClassName: ""
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 384Mi}

# Who made a change. The collectors serve both endpoints.
actors:
  admission:
    enabled: false
    # The pods' port. Private GKE lets the API server reach only 443 and 10250. On EKS Fargate the kubelet has 10250: use 8443.
    port: 10250
    # How long a write waits for a webhook that cannot be reached.
    timeoutSeconds: 2
    # A label selector for the namespaces whose writes are sent. Empty means all.
    namespaceSelector: {}
    # null means kube-system. decklog's own namespace and kube-node-lease are always left out.
    excludeNamespaces: null
    # The kinds whose writes are sent. Empty means those of every API group that the cluster has at each install or upgrade.
    # [{apiGroups: ["*"], resources: ["*/*"]}] covers later groups too, but GKE Autopilot refuses it.
    rules: []
    # A Secret whose ca.crt signs the API server's client certificate, if it presents one.
    clientCASecret: ""
  auditWebhook:
    enabled: false
    # At least one of these: a Secret with the entry `token`, or one with `ca.crt`.
    tokenSecret: ""
    clientCASecret: ""
  # Where the API server calls from, for the network policy. Empty means anywhere.
  apiServerCIDRs: []
  service:
    type: ClusterIP
    # A fixed address, since the audit webhook usually cannot resolve Service names.
    clusterIP: ""
    annotations: {}
  tls:
    # More names and addresses for the certificate that a Job makes.
    extraHosts: []
    # Your own certificate. For admission, add its CA as caBundle (PEM) or have cert-manager inject it.
    existingSecret: ""
    caBundle: ""
    webhookAnnotations: {}

# A Deployment of `decklog forward` per entry. Its login and its durable consumer are <name>_forwarder.
forwarders: {}
#  siem:
#    to: https://siem.example.com/events  # default: the entry `url` of the Secret
#    namespace: shop        # default: every namespace
#    types: deploy,cm       # TYPE[/NAME]; default: every type
#    template: splunk       # or clickhouse, elasticsearch, jsonl, loki, slack; or your own as templateText
#    batch: 500
#    parallel: 4
#    secret: siem-receiver  # mounted at /etc/decklog/receiver
#    extraArgs: []

# Each gets a login to the bundled NATS, <namespace>_reader, that reads it and no other, and a Role that grants it.
readers: []

ui:
  enabled: false
  replicas: 1
  # A kubernetes.io/tls Secret. Without it, end TLS at your Ingress: viewers send their tokens.
  tlsSecret: ""
  tokenAudiences: []
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

nats:
  # Servers that hold each stream. The bundled NATS runs as many: 1 or 3, fixed at install.
  replicas: 1
  external:
    # Use this server and not the bundled one.
    url: ""
    # password, creds, nkey or none (as with a client certificate alone).
    auth: password
    # A Secret with an entry per login: admin, collector, replicator, index, ui, <name>_forwarder.
    existingSecret: ""
    # Goes before each login's user name and reply prefix, to keep clusters apart.
    userPrefix: ""
    # The JetStream domain that holds the streams, if url is a leaf node.
    jsDomain: ""
    # Size limit of the replicator's feed. Default: none, or 64Mi in an account that demands limits.
    feedMaxBytes: ""
  tls:
    # A Secret with the ca.crt that signs the server's certificate.
    caSecret: ""
    # A client certificate. {login} in the name stands for each login, with - for _.
    clientSecret: ""
    # Turns on TLS in the bundled NATS: tls.crt, tls.key and ca.crt.
    serverSecret: ""
  image:
    repository: docker.io/library/nats
    tag: 2.15.3-alpine
    digest: ""
    pullPolicy: IfNotPresent
  storage:
    size: 20Gi
    storageClassName: ""
  # How often NATS flushes to disk, or `always`.
  syncInterval: 10s
  resources:
    requests: {cpu: 200m, memory: 512Mi}
    limits: {memory: 2Gi}

jobs:
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the bundled NATS, beside decklog's own pods
  # and pods labelled decklog.io/nats-client=true in the readers' namespaces.
  natsClients: []
  # Peers that may reach the metrics and the page. Empty means any.
  metricsClients: []
  uiClients: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: {enabled: false, labels: {}}
  alerts: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
