# A Flink session cluster with Shardwright's workers beside each TaskManager, and one build on it.
# Set the image (launch/Dockerfile) and the two paths. Give the service account access to the buckets, or put AWS_*
# variables in a Secret named shardwright-credentials.
# UNTESTED on a cluster: only checked against Kubernetes' schemas. See docs/scale.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardwright
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shardwright-flink
data:
  FLINK_PROPERTIES: |
    jobmanager.rpc.address: shardwright-flink
    blob.server.port: 6124
    jobmanager.memory.process.size: 3g
    jobmanager.memory.jvm-metaspace.size: 1g
    taskmanager.memory.process.size: 4g
    taskmanager.memory.jvm-metaspace.size: 512m
    taskmanager.memory.task.off-heap.size: 1g
    taskmanager.memory.managed.size: 512m
    taskmanager.numberOfTaskSlots: 4
    state.backend.type: rocksdb
  # Every job leaves its Java classes in the Metaspace of each process, until one of them dies in the middle of a job.
  # So this probe has a process restarted while no job runs, once it holds 128 MiB.
  METASPACE_PROBE: |
    ask() { wget -q --no-proxy -T 10 -t 1 -O - "$1"; }
    ask "$1/overview" | grep -q '"jobs-running":0' || exit 0
    used=$(ask "$1/$2/metrics?get=Status.JVM.Memory.Metaspace.Used" | tr -cd 0-9)
    [ "${used:-0}" -le 134217728 ] && exit 0
    echo "Past jobs have taken $used bytes of Metaspace."
    exit 1
---
# Neither Flink nor Beam's worker pool asks who is calling, and both run what they are sent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shardwright-flink
spec:
  podSelector: &ours
    matchLabels: {app: shardwright-flink}
  ingress:
    - from: [{podSelector: *ours}]
---
apiVersion: v1
kind: Service
metadata:
  name: shardwright-flink
spec:
  selector: {app: shardwright-flink, role: jobmanager}
  ports:
    - {name: rpc, port: 6123}
    - {name: blob, port: 6124}
    - {name: rest, port: 8081}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardwright-jobmanager
spec:
  selector:
    matchLabels: &labels {app: shardwright-flink, role: jobmanager}
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: jobmanager
          image: flink:2.2.1-java17
          args: [jobmanager]
          envFrom: [{configMapRef: {name: shardwright-flink}}]
          livenessProbe:
            exec:
              command: [sh, -c, 'sh -c "$METASPACE_PROBE" probe http://localhost:8081 jobmanager']
            timeoutSeconds: 30
            # At least two idle minutes, since Beam asks for the last job's result once a minute.
            periodSeconds: 60
            failureThreshold: 3
          resources:
            limits: {cpu: "1", memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardwright-taskmanager
spec:
  replicas: 2
  selector:
    matchLabels: &labels {app: shardwright-flink, role: taskmanager}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: shardwright
      containers:
        - name: taskmanager
          image: flink:2.2.1-java17
          args: [taskmanager, -Dtaskmanager.resource-id=$(POD)]
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          envFrom: [{configMapRef: {name: shardwright-flink}}]
          livenessProbe:
            exec:
              command: [sh, -c, 'sh -c "$METASPACE_PROBE" probe http://shardwright-flink:8081 "taskmanagers/$POD"']
            timeoutSeconds: 30
            periodSeconds: 60
            failureThreshold: 3
          resources:
            limits: {cpu: "1", memory: 4Gi}
        # In the same pod, since a TaskManager tells its workers to find it at localhost.
        - name: workers
          image: shardwright:0.1.0
          args: [--worker_pool]
          envFrom: [{secretRef: {name: shardwright-credentials, optional: true}}]
          resources:
            limits: {cpu: "4", memory: 6Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shardwright-build
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      # Bad input (2) and a build blocked by validation (3) need a person, not a retry.
      - action: FailJob
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    metadata:
      labels: {app: shardwright-flink, role: client}
    spec:
      serviceAccountName: shardwright
      restartPolicy: Never
      containers:
        - name: build
          image: shardwright:0.1.0
          envFrom: [{secretRef: {name: shardwright-credentials, optional: true}}]
          command:
            - shardwright
            - build
            - s3://my-bucket/photos
            - s3://my-bucket/dataset
            - --size=256
            - --
            - --runner=FlinkRunner
            - --flink_master=shardwright-flink:8081
            - --flink_version=2.2
            # Needs no Java here. Beam downloads its job server, unless --flink_job_server_jar names a copy.
            - --flink_submit_uber_jar
            # Replicas times slots, and a Python process for each slot.
            - --parallelism=8
            - --sdk_worker_parallelism=4
            # A TaskManager keeps a bundle's output on its heap, and the elements are large.
            - --max_bundle_size=4
            - --environment_type=EXTERNAL
            - --environment_config=localhost:50000
