# Objects that have no status.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {app: web}}, data: {tea: "3", note: "<b>&é"}, binaryData: {raw: AAE=}}
  - {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}
  - {apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ti}}]}}
  - apiVersion: v1
    kind: Endpoints
    metadata: {name: web}
    subsets: [{addresses: [{ip: 10.1.0.1}, {ip: 10.1.0.2}], ports: [{name: a, port: 80}, {name: b, port: 81}]}]
  - {apiVersion: v1, kind: Endpoints, metadata: {name: empty}}
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
    addressType: IPv4
    ports: [{port: 80}]
    endpoints: [{addresses: [10.1.0.1]}, {addresses: [10.1.0.2]}, {addresses: [10.1.0.3]}, {addresses: [10.1.0.4]}]
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: web-1}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "shop:reader"}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: readers}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "shop:reader"}
    subjects: [{kind: User, name: alice}, {kind: User, name: bob}, {kind: ServiceAccount, namespace: shop, name: default}]
  - apiVersion: apps/v1
    kind: ControllerRevision
    metadata: {name: db-1, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: "1", controller: true}]}
    revision: 1
    data: {}
  - apiVersion: v1
    kind: Event
    metadata: {name: crashing.1}
    involvedObject: {apiVersion: v1, kind: Pod, namespace: shop, name: crashing, fieldPath: "spec.containers{app}"}
    type: Warning
    reason: BackOff
    message: Back-off restarting failed container
    source: {component: kubelet, host: node-1}
    count: 7
    firstTimestamp: "2020-01-01T00:00:00Z"
    lastTimestamp: "2021-01-01T00:00:00Z"
  - apiVersion: example.com/v1
    kind: Kettle
    metadata: {name: copper}
    spec: {tea: green, cups: 4, litres: 1.5, lid: true, checks: [{type: Hot, status: "True"}], filled: "2020-01-01T00:00:00Z"}
  - {apiVersion: example.com/v1, kind: Kettle, metadata: {name: tin}, spec: {tea: black, cups: many}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk,
     metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
