# An audit policy for decklog's audit webhook and `decklog actors import`.
# Give it to kube-apiserver with --audit-policy-file. The first rule that fits wins.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
  # Noise, and requests that store nothing. Token requests and reviews hold tokens.
  - level: None
    resources:
      - {group: "", resources: [events, serviceaccounts/token, nodes/status, nodes/proxy, pods/proxy, services/proxy]}
      - {group: events.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}
  - level: None
    verbs: [update, patch]
    resources:
      - {group: coordination.k8s.io, resources: [leases]}

  # Secret values must not leave the API server. A delete's request holds only
  # its options, which tell a dry run from the real thing. Add any other kind
  # that holds secrets to both of these rules.
  - level: Request
    verbs: [delete, deletecollection]
    resources:
      - {group: "", resources: [secrets]}
      - {group: decklog.io}
  - level: Metadata
    verbs: [create, update, patch]
    resources:
      - {group: "", resources: [secrets]}
      - {group: decklog.io}

  # The response has the uid and resourceVersion that make the join exact.
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
