# The queue of fifo.yaml, with reserved starts.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
  annotations:
    federation.hub/queueing: Backfill
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a100
          resources: [{ name: nvidia.com/gpu, nominalQuota: 64 }]
