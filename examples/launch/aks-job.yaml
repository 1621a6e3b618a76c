# examples/train as a JobSet on AKS. NOT RUN: this has never been on a cluster.
#
# It needs:
#   - a cluster with JobSet, --enable-oidc-issuer and --enable-workload-identity;
#   - a managed identity that is Storage Blob Data Contributor on the container,
#     with a federated credential for system:serviceaccount:default:cairn-train;
#   - a node pool whose local NVMe is mounted at /mnt/nvme;
#   - no network policy that keeps the pods from each other, or from the metadata service;
#   - an image with examples/train at /train, chown, and CA certificates.
# Replace CLIENT_ID, IMAGE, POOL and ACCOUNT.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cairn-train
  namespace: default
  annotations:
    azure.workload.identity/client-id: CLIENT_ID
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: cairn-train
  namespace: default
spec:
  # A rank cannot rejoin a running job, and a plain Job replaces only the pod that failed.
  # A JobSet restarts them all: any number of times after a stop, and 10 times after a crash.
  failurePolicy:
    maxRestarts: 10
    rules:
      - name: stopped
        action: RestartJobSetAndIgnoreMaxRestarts
        onJobFailureReasons: [PodFailurePolicy]
  replicatedJobs:
    - name: ranks
      replicas: 1
      template:
        spec:
          completionMode: Indexed # sets JOB_COMPLETION_INDEX
          completions: 4
          parallelism: 4
          backoffLimit: 0
          podFailurePolicy: # These are the stops.
            rules:
              - action: FailJob
                onExitCodes: {containerName: train, operator: In, values: [75]}
              - action: FailJob
                onPodConditions: [{type: DisruptionTarget, status: "True"}]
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
              tolerations: # AKS keeps other pods off a Spot pool.
                - {key: kubernetes.azure.com/scalesetpriority, operator: Equal, value: spot, effect: NoSchedule}
              topologySpreadConstraints: # Pods on one node cannot protect each other.
                - maxSkew: 1
                  topologyKey: kubernetes.io/hostname
                  whenUnsatisfiable: ScheduleAnyway
                  labelSelector:
                    matchLabels:
                      jobset.sigs.k8s.io/jobset-name: cairn-train
              initContainers:
                - name: own-spool # The node makes the directory, which then only root may write.
                  image: IMAGE
                  command: [chown, "1000", /spool]
                  securityContext: {runAsUser: 0}
                  volumeMounts: [{name: spool, mountPath: /spool}]
              containers:
                - name: train
                  image: IMAGE
                  securityContext: {runAsUser: 1000}
                  command: [/train]
                  args:
                    - -store=https://ACCOUNT.blob.core.windows.net/ckpt/run1
                    - -spool=/spool
                    - -peers=1
                    - -steps=1000000
                    - -step-time=100ms
                    - -every=600
                    - -local-every=100
                    - -spot-url=http://169.254.169.254
                    - -stop-status=75
                  env:
                    - name: CAIRN_WORLD_SIZE # replicas times completions
                      value: "4"
                    - name: JOBSET_JOB_GLOBAL_INDEX
                      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/job-global-index']"}}
                    - name: JOBSET_GLOBAL_REPLICAS
                      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/global-replicas']"}}
                    - name: JOBSET_UID
                      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/jobset-uid']"}}
                    - name: JOBSET_RESTART_ATTEMPT
                      valueFrom: {fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/restart-attempt']"}}
                    - name: CAIRN_LAUNCH_ID
                      value: $(JOBSET_UID).$(JOBSET_RESTART_ATTEMPT)
                    - name: CAIRN_NODE # A pod's host name does not say which node it is on.
                      valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
                    - name: CAIRN_PEER_ADDR
                      valueFrom: {fieldRef: {fieldPath: status.podIP}}
                  volumeMounts: [{name: spool, mountPath: /spool}]
              volumes:
                - name: spool # It outlives the pod, unlike an emptyDir, so saves can be salvaged.
                  hostPath: {path: /mnt/nvme/cairn, type: DirectoryOrCreate}
