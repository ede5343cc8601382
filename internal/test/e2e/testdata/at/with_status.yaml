# Objects whose status is written too, as controllers and kubelets would.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: running, labels: &labels {app: web}}
    spec: {nodeName: node-1, containers: &app [{name: app, image: "web:1"}], readinessGates: [{conditionType: example.com/warm}]}
    status:
      phase: Running
      podIPs: [{ip: 10.1.0.1}]
      conditions: [{type: Ready, status: "True"}]
      containerStatuses: [&up {name: app, ready: true, state: {running: {}}}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: crashing, labels: *labels}
    spec: {nodeName: node-2, containers: *app}
    status:
      phase: Running
      containerStatuses:
        - name: app
          restartCount: 7
          state: {waiting: {reason: CrashLoopBackOff}}
          lastState: {terminated: {exitCode: 137, reason: OOMKilled, finishedAt: "2021-01-01T00:00:00Z"}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: starting}
    spec: {containers: *app, initContainers: [{name: proxy, image: proxy, restartPolicy: Always}, {name: migrate, image: migrate}]}
    status:
      phase: Pending
      initContainerStatuses:
        - {name: proxy, started: true, ready: true, restartCount: 1, state: {running: {}}}
        - {name: migrate, restartCount: 2, state: {running: {}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: half-done}
    spec: {restartPolicy: Never, containers: [{name: once, image: once}, {name: app, image: web}]}
    status: {phase: Running, containerStatuses: [{name: once, state: {terminated: {exitCode: 0, reason: Completed}}}, *up]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: killed}
    spec: {restartPolicy: Never, containers: *app}
    status: {phase: Failed, containerStatuses: [{name: app, state: {terminated: {exitCode: 1, signal: 9}}}]}
  - {apiVersion: v1, kind: Pod, metadata: {name: evicted}, spec: {containers: *app}, status: {phase: Failed, reason: Evicted}}
  - {apiVersion: v1, kind: Pod, metadata: {name: gated}, spec: {containers: *app, schedulingGates: [{name: wait}]}}
  - {apiVersion: v1, kind: Pod, metadata: {name: leaving}, spec: {nodeName: node-1, containers: *app}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec: &workload {replicas: 3, selector: {matchLabels: *labels}, template: &template {metadata: {labels: *labels}, spec: {containers: *app}}}
    status: {replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 1}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web-1}, spec: *workload, status: {replicas: 2, readyReplicas: 1}}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: *workload, status: {replicas: 2, readyReplicas: 1}}
  - {apiVersion: v1, kind: ReplicationController, metadata: {name: old}, spec: {template: *template}, status: {replicas: 1}}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: agent}
    spec: {selector: {matchLabels: *labels}, template: *template}
    status: {desiredNumberScheduled: 5, currentNumberScheduled: 4, numberReady: 3, updatedNumberScheduled: 2, numberAvailable: 1}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: import}
    spec: &job {parallelism: 2, template: {spec: {restartPolicy: Never, containers: *app}}}
    status: {startTime: "2020-01-01T00:00:00Z", succeeded: 1}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly}
    spec: {schedule: "0 3 * * *", jobTemplate: {spec: *job}}
    status: {lastScheduleTime: "2020-01-01T00:00:00Z"}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: {name: web}
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
      maxReplicas: 9
      metrics:
        - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}
        - {type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "30"}}}
        - {type: Pods, pods: {metric: {name: hits}, target: {type: AverageValue, averageValue: 1k}}}
    status: {currentReplicas: 3, desiredReplicas: 3, currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 40}}}]}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 50%}, status: {disruptionsAllowed: 1}}
  - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: *labels, ports: [{port: 80}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: mail}, spec: {type: ExternalName, externalName: mail.example.com}}
  - apiVersion: v1
    kind: Service
    metadata: {name: public}
    spec: {type: LoadBalancer, ports: [{port: 443}]}
    status: {loadBalancer: &balancer {ingress: [{ip: 192.0.2.1}]}}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: web}
    spec: {tls: [{secretName: tls}], rules: [{host: a.example.com}, {host: b.example.com}]}
    status: {loadBalancer: *balancer}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: {volumeName: disk, storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: &size {storage: 1Gi}}}
    status: {phase: Bound, accessModes: [ReadWriteOnce, ReadOnlyMany], capacity: *size}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: disk}
    spec: {capacity: *size, accessModes: [ReadWriteOnce], hostPath: {path: /data}, claimRef: {namespace: shop, name: data}}
    status: {phase: Bound}
  - apiVersion: v1
    kind: Node
    metadata: {name: node-1, labels: {node-role.kubernetes.io/worker: ""}}
    spec: {unschedulable: true}
    status: {conditions: [{type: Ready, status: "True"}], addresses: [{type: InternalIP, address: 192.0.2.7}], nodeInfo: {kubeletVersion: v1.34.0}}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: quota}
    spec: {hard: &hard {pods: "99", limits.ephemeral-storage: 1Ti}}
    status: {hard: *hard, used: {pods: "8", limits.ephemeral-storage: "0"}}
