apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {app.conf: "a = 1 \nb = 2\n"}}
  - {apiVersion: v1, kind: LimitRange, metadata: {name: empty}, spec: {limits: []}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: empty}, rules: []}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, ingress: []}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: debugger}}
  - {apiVersion: v1, kind: Pod, metadata: {name: debug}, spec: {serviceAccountName: debugger, containers: [{name: sh, image: sh}]}}
  - {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: manual}, addressType: IPv4, endpoints: []}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: later}
    spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
