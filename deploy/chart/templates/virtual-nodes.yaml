{{- if or (include "hub.hasVirtualNodes" .) .Values.virtualNodes.keepRights }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" "federation-hub" "namespace" (include "hub.namespace" .)) | toJson }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: federation-hub-virtual-nodes
  {{- include "hub.labels" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # Stand-ins for the pods on workers, and the binding of queued Pods.
  - {apiGroups: [""], resources: [pods], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # The policies that keep everyone else off those Nodes.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [federation-hub-virtual-nodes, federation-hub-virtual-nodes-daemonsets]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: federation-hub-virtual-nodes
  {{- include "hub.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: federation-hub-virtual-nodes}
subjects: {{ $subjects }}
---
# The Nodes' heartbeats.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: federation-hub-virtual-nodes
  namespace: kube-node-lease
  {{- include "hub.labels" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: federation-hub-virtual-nodes
  namespace: kube-node-lease
  {{- include "hub.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: federation-hub-virtual-nodes}
subjects: {{ $subjects }}
{{- end }}
