{{- /* `lookup` finds nothing under `helm template`. There the hub itself refuses to lead beside Kueue. */}}
{{- $namespace := include "hub.namespace" . }}
{{- $connected := lookup "v1" "Namespace" "" "kube-system" }}
{{- range (lookup "apps/v1" "Deployment" $namespace "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $isKueue := and (eq (get $labels "app.kubernetes.io/name") "kueue") (eq (get $labels "control-plane") "controller-manager") }}
{{- if and $isKueue .spec.replicas }}
{{- fail (printf "Kueue runs on the manager: its Deployment %s has replicas. Scale it to zero, and do not uninstall it; see docs/from-kueue.md" .metadata.name) }}
{{- end }}
{{- end }}
{{- $helmMakesIt := and $connected (eq $namespace .Release.Namespace) }}
{{- if and .Values.crds (not $helmMakesIt) (not (lookup "v1" "Namespace" "" $namespace)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  {{- include "hub.kept" . | nindent 2 }}
{{- end }}
