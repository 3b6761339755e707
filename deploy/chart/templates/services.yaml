apiVersion: v1
kind: Service
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  {{- if .Values.service.externalName }}
  type: ExternalName
  externalName: {{ quote .Values.service.externalName }}
  ports: [{name: https, port: {{ .Values.service.port }}}]
  {{- else }}
  type: ClusterIP
  selector:
    app.kubernetes.io/name: federation-hub
  ports: [{name: https, port: {{ .Values.service.port }}, targetPort: 9443}]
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
  ports: [{name: metrics, port: 8080}]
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
