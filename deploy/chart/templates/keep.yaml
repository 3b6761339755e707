# Deleting a CRD deletes every queue or Workload of that kind. This stops `kubectl delete -f`, and `helm uninstall` of Kueue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: federation-hub-keep
  {{- include "hub.labels" . | nindent 2 }}
spec:
  matchConstraints:
    objectSelector:
      matchLabels:
        federation.hub/keep: "true"
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
  validations:
    - expression: "false"
      reason: Forbidden
      message: it holds the hub's queues, Workloads or credentials; to delete them all, remove its label federation.hub/keep
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: federation-hub-keep
  {{- include "hub.labels" . | nindent 2 }}
spec:
  policyName: federation-hub-keep
  validationActions: [Deny]
