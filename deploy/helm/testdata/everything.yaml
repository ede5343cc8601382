# Turns on every optional part that can go together.
clusterName: prod-eu
audit:
  retention: 1y
  maxBytes: 10Gi
  namespaceSelector: tier in (a,b)
  redact: ["configmaps:data.password"]
collector:
  nodeSelector: {pool: system}
  podAnnotations: {team: platform}
replicator:
  sourceNamespaces: [certs, team-*]
  protectedNamespaces: []
  autoscaling: {enabled: true}
  kubed: {clusterName: unicorn, kubeconfigSecret: contexts}
index: {enabled: true, replicas: 2, storage: {size: 5Gi, storageClassName: fast}}
actors:
  admission: {enabled: true, clientCASecret: admission-ca}
  auditWebhook: {enabled: true, tokenSecret: audit-token, clientCASecret: audit-ca}
  apiServerCIDRs: [192.0.2.0/28, 198.51.100.0/28]
  tls: {extraHosts: [audit.example.com]}
forwarders:
  siem: {to: "https://siem.example.com/events", secret: siem, templateText: "{{ toJson . }}\n"}
  shop: {secret: slack, namespace: shop, types: deploy, template: slack, batch: 5, parallel: 2}
readers: [team, team-1]
ui: {enabled: true, tlsSecret: ui-tls}
nats:
  replicas: 3
  tls: {serverSecret: nats-tls, clientSecret: "nats-{login}"}
monitoring:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  alerts: {enabled: true}
  dashboard: {enabled: true}
