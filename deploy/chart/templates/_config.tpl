{{/* The configuration, and the kinds of job that follow from it. */}}

{{- define "hub.givenConfig" -}}
{{- $config := .Values.config | default dict -}}
{{- if kindIs "string" $config -}}
{{- $config = fromYaml $config -}}
{{- with $config.Error }}{{ fail (printf "config is not a YAML mapping: %s" .) }}{{ end -}}
{{- end -}}
{{- if .Values.virtualNodes.enable -}}
{{- $config = mergeOverwrite (deepCopy $config) (dict "virtualNodes" (dict "enable" true)) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{- define "hub.config" -}}
{{- set (include "hub.givenConfig" . | fromYaml) "namespace" (include "hub.namespace" .) | toYaml -}}
{{- end -}}

{{/* Empty if not. */}}
{{- define "hub.takesOffers" -}}
{{- if dig "enable" true ((include "hub.givenConfig" . | fromYaml).offers | default dict) }}true{{ end -}}
{{- end -}}

{{/* Empty if not. */}}
{{- define "hub.hasVirtualNodes" -}}
{{- if ((include "hub.givenConfig" . | fromYaml).virtualNodes | default dict).enable }}true{{ end -}}
{{- end -}}

{{- define "hub.kubeletPort" -}}
{{- $https := ternary .Values.ports.https .Values.service.port (empty .Values.service.externalName) -}}
{{- ((include "hub.givenConfig" . | fromYaml).virtualNodes | default dict).port | default (add1 $https) | int -}}
{{- end -}}

{{- define "hub.kinds" -}}
{{- $config := include "hub.givenConfig" . | fromYaml -}}
{{- $wanted := ($config.integrations | default dict).frameworks -}}
{{- $kinds := list -}}
{{- range (.Files.Get "kinds.yaml" | fromYaml).queued -}}
{{- if or (and (kindIs "invalid" $wanted) (not .optIn)) (has .framework ($wanted | default list)) }}{{ $kinds = append $kinds . }}{{ end -}}
{{- end -}}
{{- range $config.jobKinds -}}
{{- $parts := required "each of config.jobKinds needs an apiVersion" .apiVersion | splitList "/" -}}
{{- $plural := required "each of config.jobKinds needs a plural" .plural -}}
{{- $kinds = append $kinds (dict "group" (first $parts) "version" (last $parts) "plural" $plural) -}}
{{- end -}}
{{- toJson $kinds -}}
{{- end -}}

{{/* Takes a list: the root, and then the operations. */}}
{{- define "hub.jobRules" -}}
{{- $rules := list -}}
{{- $operations := rest . -}}
{{- range include "hub.kinds" (first .) | fromJsonArray -}}
{{- $rule := dict "apiGroups" (list .group) "apiVersions" (list .version) "operations" $operations -}}
{{- $rules = append $rules (set $rule "resources" (list .plural (printf "%s/status" .plural))) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/* By framework: Pod, and the kinds whose Pods are queued, as far as they are switched on. */}}
{{- define "hub.podKinds" -}}
{{- $wanted := ((include "hub.givenConfig" . | fromYaml).integrations | default dict).frameworks | default list -}}
{{- $kinds := dict -}}
{{- range $framework, $kind := (.Files.Get "kinds.yaml" | fromYaml).pods -}}
{{- if has $framework $wanted }}{{ $kinds = set $kinds $framework $kind }}{{ end -}}
{{- end -}}
{{- toJson $kinds -}}
{{- end -}}

{{/* Takes a list: the root, and then the operations. */}}
{{- define "hub.parentRules" -}}
{{- $rules := list -}}
{{- $operations := rest . -}}
{{- range omit (include "hub.podKinds" (first .) | fromJson) "pod" -}}
{{- $rule := dict "apiGroups" (list .group) "apiVersions" (list .version) "operations" $operations -}}
{{- $rules = append $rules (set $rule "resources" (list .plural)) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{- define "hub.unqueuedRules" -}}
{{- $queued := list -}}
{{- range include "hub.podKinds" . | fromJson }}{{ $queued = append $queued (list .group .version .plural) }}{{ end -}}
{{- range include "hub.kinds" . | fromJsonArray }}{{ $queued = append $queued (list .group .version .plural) }}{{ end -}}
{{- $rules := list -}}
{{- range (.Files.Get "kinds.yaml" | fromYaml).unqueued -}}
{{- if not (has (list .group .version .plural) $queued) -}}
{{- $rule := dict "apiGroups" (list .group) "apiVersions" (list .version) "operations" (list "CREATE" "UPDATE") -}}
{{- $rules = append $rules (set $rule "resources" (list .plural)) -}}
{{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}
