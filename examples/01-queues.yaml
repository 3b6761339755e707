# A team's quota of 12 GPUs, and the queue that its jobs name.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu-nodes
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
      - name: sandbox # The MultiKueue check that stands for the workers. `hub sandbox up` makes this one.
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: gpu-nodes
          resources:
            - { name: cpu, nominalQuota: 96 }
            - { name: memory, nominalQuota: 768Gi }
            - { name: nvidia.com/gpu, nominalQuota: 12 }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
  namespace: default
spec:
  clusterQueue: research
