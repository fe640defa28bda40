---
# Finds out whether a storage class is fit for PostgreSQL. docs/fleets.md says how to use it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: seqscan
spec:
  # Name the class to check, and ask for the size that the database will get: a volume's speed often goes by its size.
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: seqscan
spec:
  # "Not fit" is an answer, so it is not tried again.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # Any user will do. Leave these three out where the cluster chooses them.
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: seqscan
          # Name the image as you pushed it.
          image: localhost/seqscan:latest
          imagePullPolicy: IfNotPresent
          args:
            - checkup
            - /volume
            - --require=fit
            - --summary=/dev/termination-log
            # This puts the record in the log too, before the report.
            # - --json=/dev/fd/1
          # A run that is refused has no verdict, so its error stands in.
          terminationMessagePolicy: FallbackToLogsOnError
          # There is no limit on CPU, since under one a missed rule could be the limit's fault.
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: volume
              mountPath: /volume
      volumes:
        - name: volume
          persistentVolumeClaim:
            claimName: seqscan
