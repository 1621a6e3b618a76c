# examples/train as an Indexed Job on AKS. NOT RUN: this has never been on a cluster.
#
# It needs:
#   - a cluster with --enable-oidc-issuer and --enable-workload-identity;
#   - a managed identity that is Storage Blob Data Contributor on the container,
#     with a federated credential for system:serviceaccount:default:cairn-train;
#   - a node pool whose local NVMe is mounted at /mnt/nvme;
#   - no network policy that keeps the pods from reaching each other;
#   - an image with examples/train at /train, and CA certificates.
# Replace CLIENT_ID, IMAGE, POOL and ACCOUNT.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cairn-train
  namespace: default
  annotations:
    azure.workload.identity/client-id: CLIENT_ID
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cairn-train
  namespace: default
spec:
  completionMode: Indexed # sets JOB_COMPLETION_INDEX, which is the rank
  completions: 4
  parallelism: 4
  # A rank cannot rejoin a running job, and a Job replaces only the pod that
  # failed. So one failure ends them all. To resume, run `kubectl replace --force
  # -f` on this file, or wrap the Job in a JobSet with a failurePolicy.
  backoffLimit: 0
  template:
    metadata:
      labels:
        azure.workload.identity/use: "true"
    spec:
      serviceAccountName: cairn-train
      restartPolicy: Never
      terminationGracePeriodSeconds: 60 # more than Schedule.Grace
      nodeSelector:
        kubernetes.azure.com/agentpool: POOL
      topologySpreadConstraints: # pods on one node cannot protect each other
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              batch.kubernetes.io/job-name: cairn-train
      containers:
        - name: train
          image: IMAGE
          command: [/train]
          args:
            - -store=https://ACCOUNT.blob.core.windows.net/ckpt/run1
            - -spool=/spool
            - -peers=1
            - -steps=1000000
            - -step-time=100ms
            - -every=600
            - -local-every=100
          env:
            - name: CAIRN_WORLD_SIZE # the same as completions
              value: "4"
            - name: CAIRN_LAUNCH_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: CAIRN_NODE # a pod's host name does not say which node it is on
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: CAIRN_PEER_ADDR
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          volumeMounts:
            - name: spool
              mountPath: /spool
      volumes:
        - name: spool # it outlives the pod, unlike an emptyDir, so saves can be salvaged
          hostPath:
            path: /mnt/nvme/cairn
            type: DirectoryOrCreate
