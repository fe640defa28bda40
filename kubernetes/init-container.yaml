---
# Starts PostgreSQL only on a volume that is fit for it. docs/fleets.md says when that is wise.
# The server needs its password: kubectl create secret generic postgres --from-literal=password=...
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: postgres
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: v1
kind: Pod
metadata:
  name: postgres
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
  initContainers:
    - name: seqscan
      # Name the image as you pushed it.
      image: localhost/seqscan:latest
      imagePullPolicy: IfNotPresent
      args:
        - checkup
        - /volume
        # With this, the kubelet repeats the checkup until it says "fit", and the server waits.
        - --require=fit
        - --summary=/dev/termination-log
      terminationMessagePolicy: FallbackToLogsOnError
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
        - name: data
          mountPath: /volume
  containers:
    - name: postgres
      image: postgres:18
      env:
        # The cluster lies below the top of the volume, since seqscan never writes inside a data directory.
        - name: PGDATA
          value: /volume/pgdata
        - name: POSTGRES_PASSWORD
          valueFrom:
            secretKeyRef:
              name: postgres
              key: password
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: data
          mountPath: /volume
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: postgres
