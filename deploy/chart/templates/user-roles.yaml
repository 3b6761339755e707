{{- define "hub.userRules" -}}
{{- range include "hub.kinds" . | fromJsonArray }}
- {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get, list, watch, create, update, patch, delete]}
{{- end }}
- {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: [get, list, watch]}
- {apiGroups: [visibility.kueue.x-k8s.io], resources: [localqueues/pendingworkloads], verbs: [get]}
- {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [reports.federation.hub], resources: ["*"], verbs: [get]}
- {apiGroups: [backlog.federation.hub], resources: ["*"], verbs: [create]}
{{- end }}
# Bind it with a RoleBinding in a team's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: federation-hub-batch-user
  {{- include "hub.labels" . | nindent 2 }}
rules:
  {{- include "hub.userRules" . | indent 2 }}
---
# Bind it beside that one, for those who may enter the team's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: federation-hub-exec-user
  {{- include "hub.labels" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward], verbs: [get, create]}
---
# Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: federation-hub-batch-admin
  {{- include "hub.labels" . | nindent 2 }}
rules:
  {{- include "hub.userRules" . | indent 2 }}
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - multikueueclusters
      - multikueueconfigs
      - provisioningrequestconfigs
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [federation.hub], resources: [reservations], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [clusterqueues/pendingworkloads], verbs: [get]}
  - {apiGroups: [operations.federation.hub], resources: ["*"], verbs: [create]}
  {{- if include "hub.takesOffers" . }}
  - {apiGroups: [discovery.liqo.io], resources: [foreignclusters], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [sharing.liqo.io], resources: [resourceoffers], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [sharing.liqo.io], resources: [resourceoffers/status], verbs: [patch]}
  - {apiGroups: [virtualkubelet.liqo.io], resources: [virtualnodes], verbs: [get, list, watch]}
  {{- end }}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
