# Two teams with 16 GPUs each. Either may borrow the other's, and gets its own back by preemption.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: a100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
  annotations:
    federation.hub/min-run-time: 30m
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: { reclaimWithinCohort: Any }
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a100
          resources: [{ name: nvidia.com/gpu, nominalQuota: 16 }]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: language
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption: { reclaimWithinCohort: Any, withinClusterQueue: LowerPriority }
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a100
          resources: [{ name: nvidia.com/gpu, nominalQuota: 16 }]
