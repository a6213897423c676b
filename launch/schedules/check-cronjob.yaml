# Prunes a dataset every morning, and fails unless its last build went well. Set the image, the volume claim and the path.
# It needs only the dataset, so it also watches one that Dataflow builds: give the gs:// path, and drop the volume.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shardwright-check
spec:
  schedule: "0 8 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 21600
  failedJobsHistoryLimit: 7
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # Prune first, or a volume that is too full for a build would stay so.
          initContainers:
            - name: prune
              image: shardwright:0.1.0
              command: [shardwright, prune, /data/dataset, --keep, "7"]
              securityContext:
                allowPrivilegeEscalation: false
              volumeMounts:
                - {name: data, mountPath: /data}
          containers:
            - name: status
              image: shardwright:0.1.0
              command: [shardwright, status, /data/dataset, --max-age, 26h]
              securityContext:
                allowPrivilegeEscalation: false
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: shardwright-data}
