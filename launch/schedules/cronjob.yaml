# Rebuilds a dataset every night. Set the image, the volume claim and the recipe. Needs Kubernetes 1.31 or newer.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shardwright-recipe
data:
  recipe.toml: |
    source = "/data/photos"
    output = "/data/dataset"
    size = 256
    min_age = "10m"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shardwright
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      backoffLimit: 2
      # A retry waits until the old pod has gone.
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          # Bad input (2) and a build blocked by validation (3) need a person, not a retry.
          - action: FailJob
            onExitCodes:
              containerName: build
              operator: In
              values: [2, 3]
          # An eviction uses up no try: the next pod reuses the finished work.
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: build
              image: shardwright:0.1.0
              command: [shardwright, build, --config, /etc/shardwright/recipe.toml]
              resources:
                # The build starts a worker for each CPU of the limit.
                limits: {cpu: "4", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
              volumeMounts:
                - {name: recipe, mountPath: /etc/shardwright, readOnly: true}
                - {name: data, mountPath: /data}
          volumes:
            - name: recipe
              configMap: {name: shardwright-recipe}
            - name: data
              persistentVolumeClaim: {claimName: shardwright-data}
