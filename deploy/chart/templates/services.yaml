apiVersion: v1
kind: Service
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  {{- if .Values.service.externalName }}
  type: ExternalName
  externalName: {{ quote .Values.service.externalName }}
  ports:
    - {name: https, port: {{ .Values.service.port }}}
  {{- else }}
  type: ClusterIP
  selector:
    app.kubernetes.io/name: federation-hub
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
  {{- end }}
  {{- if include "hub.hasVirtualNodes" . }}
    - {name: kubelet, port: {{ include "hub.kubeletPort" . }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: federation-hub-metrics
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: federation-hub
  ports: [{name: metrics, port: 8080, targetPort: http}]
{{- if .Values.leaderReplicas }}
---
apiVersion: v1
kind: Service
metadata:
  name: federation-hub-leader-metrics
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: federation-hub-leader
  ports: [{name: metrics, port: 8080, targetPort: http}]
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [federation-hub, federation-hub-leader]}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}{{ if include "hub.hasVirtualNodes" . }}, {port: kubelet}{{ end }}]
      from: {{ .Values.networkPolicy.apiServer | default nil | required "networkPolicy.apiServer must say where the API server's calls come from" | toJson }}
    - ports: [{port: http}]
      from: {{ toJson .Values.networkPolicy.metrics }}
{{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: federation-hub
  namespace: {{ include "hub.namespace" . | quote }}
  labels: {{ merge (include "hub.labels" . | fromYaml).labels .Values.serviceMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: federation-hub
  endpoints:
    # The hub's own label `namespace` is a LocalQueue's, and must not give way to the pod's.
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
