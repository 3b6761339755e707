{{- $subjects := list (dict "kind" "ServiceAccount" "name" "federation-hub" "namespace" (include "hub.namespace" .)) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: federation-hub
  {{- include "hub.labels" . | nindent 2 }}
rules:
  # Jobs. It creates and deletes only those of the backlog. Some clusters ask for `finalizers` to set an owner.
  {{- range include "hub.kinds" . | fromJsonArray }}
  - {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [{{ .group }}], resources: [{{ .plural }}/status], verbs: [patch]}
  - {apiGroups: [{{ .group }}], resources: [{{ .plural }}/finalizers], verbs: [update]}
  {{- range .runtimes }}
  - {apiGroups: [{{ .group }}], resources: [{{ .plural }}], verbs: [list, watch]}
  {{- end }}
  {{- end }}
  {{- if include "hub.podKinds" . | fromJson }}
  # Queued Pods, which it deletes to evict them, and what they may be the Pods of.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [get]}
  {{- end }}
  {{- if (include "hub.podKinds" . | fromJson).statefulset }}
  # Whether the Service that a StatefulSet names exists.
  - {apiGroups: [""], resources: [services], verbs: [get]}
  {{- end }}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [update, patch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/finalizers], verbs: [update]}
  - {apiGroups: [federation.hub], resources: [webhooks], verbs: [skip]}
  # What admins declare. It patches only finalizers and an annotation.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, admissionchecks, resourceflavors, topologies]
    verbs: [get, list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, cohorts, multikueueclusters, multikueueconfigs, provisioningrequestconfigs, workloadpriorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues/status, localqueues/status, cohorts/status, admissionchecks/status, multikueueclusters/status]
    verbs: [patch]
  - {apiGroups: [federation.hub], resources: [reservations], verbs: [list, watch]}
  - {apiGroups: [federation.hub], resources: [reservations/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, watch]}
  # Placing pods in a Topology of the manager. It patches only a gated pod's gates and node selector.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [watch, patch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices, resourceclaims], verbs: [list, watch]}
  {{- if include "hub.takesOffers" . }}
  # Capacity offers.
  - {apiGroups: [discovery.liqo.io], resources: [foreignclusters], verbs: [list, watch]}
  - {apiGroups: [discovery.liqo.io], resources: [foreignclusters/finalizers], verbs: [update]}
  - {apiGroups: [sharing.liqo.io], resources: [resourceoffers], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [sharing.liqo.io], resources: [resourceoffers/status], verbs: [patch]}
  - {apiGroups: [sharing.liqo.io], resources: [resourceoffers/finalizers], verbs: [update]}
  - {apiGroups: [virtualkubelet.liqo.io], resources: [virtualnodes], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [virtualkubelet.liqo.io], resources: [virtualnodes/status], verbs: [patch]}
  {{- end }}
  # Provisioning through an autoscaler.
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, create, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [get, create, patch, delete]}
  # Users' commands, and the logs of jobs that run on the manager.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  # Whether a kind of job has managedBy, and whether Kueue's webhooks are in place.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  # Its own certificate's authority.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [federation-hub]
    verbs: [get, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range list "workloads" "localqueues" "clusterqueues" "multikueueclusters" "cohorts" }}
      - {{ . }}.kueue.x-k8s.io
      {{- end }}
    verbs: [patch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      - v1beta1.visibility.kueue.x-k8s.io
      - v1beta2.visibility.kueue.x-k8s.io
      - v1.operations.federation.hub
      - v1.reports.federation.hub
      - v1.backlog.federation.hub
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: federation-hub
  {{- include "hub.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: federation-hub}
subjects: {{ $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
rules:
  # Workers' credentials, of which it renews some, and its own certificate.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [services], resourceNames: [federation-hub], verbs: [get]}
  - {apiGroups: [multicluster.x-k8s.io], resources: [clusterprofiles], verbs: [list, watch]}
  # The mark by which it notices a restored backlog.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [federation-hub-backlog], verbs: [get, create, patch]}
  # Whether Kueue runs, and its origin.
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: federation-hub}
subjects: {{ $subjects }}
---
# Every aggregated API reads there how the API server says who is asking.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: federation-hub-authentication
  namespace: kube-system
  {{- include "hub.labels" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: {{ $subjects }}
---
# Bound nowhere. A team binds it to the hub in a namespace from which it may copy to workers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: federation-hub-copy-reader
  {{- include "hub.labels" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get]}
