apiVersion: v2
name: decklog
description: An audit log of Kubernetes namespaces on NATS JetStream, and a Secret replicator
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [audit, history, nats, jetstream, secrets, replication]
