# A priced flavor, a department's budget that holds jobs back, and a team's budget that only warns.
# After `kubectl apply -f examples/budgets/`, `hub status` shows what is spent of each.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: priced-gpus
  annotations:
    federation.hub/prices: nvidia.com/gpu=2.5,cpu=0.03,memory=0.004 # For an hour of one device, core or GiB.
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: department
  annotations:
    federation.hub/budget: nvidia.com/gpu=5000h/month
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
      - name: sandbox
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: priced-gpus
          resources:
            - { name: cpu, nominalQuota: 96 }
            - { name: memory, nominalQuota: 768Gi }
            - { name: nvidia.com/gpu, nominalQuota: 12 }
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: experiments
  namespace: default
  annotations:
    federation.hub/budget: cost=300/day
    federation.hub/on-budget-spent: Warn
spec:
  clusterQueue: department
