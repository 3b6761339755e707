{{/* A manager has one hub, so its objects have fixed names, whatever the release is called. */}}

{{/* Worker credentials do not belong in `default`, which is what Helm takes when no namespace is named. */}}
{{- define "hub.namespace" -}}
{{- $configured := (include "hub.givenConfig" . | fromYaml).namespace -}}
{{- $asked := ternary "" .Release.Namespace (eq .Release.Namespace "default") -}}
{{- if and $configured $asked (ne $configured $asked) -}}
{{- fail (printf "config.namespace is %s, but the release's namespace is %s; make them agree" $configured $asked) -}}
{{- end -}}
{{- $configured | default $asked | default "kueue-system" -}}
{{- end -}}

{{- define "hub.labels" -}}
labels:
  app.kubernetes.io/name: federation-hub
  federation.hub/installed: "true"
{{- end -}}

{{- define "hub.metadata" -}}
namespace: {{ include "hub.namespace" . | quote }}
{{ include "hub.labels" . }}
{{- end -}}

{{/* For what holds users' data: Helm, Argo CD and Flux each leave it, and keep.yaml refuses anyone else. */}}
{{- define "hub.kept" -}}
labels:
  federation.hub/keep: "true"
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
{{- end -}}
