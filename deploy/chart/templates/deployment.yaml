{{- $database := .Values.database }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: federation-hub
  {{- include "hub.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "hub.config" . | nindent 4 }}
{{- /* The leader's Deployment is there with no replicas too, since `kubectl apply` would leave an earlier one running. */}}
{{- range $role := list (ternary "" "api" (empty .Values.leaderReplicas)) "leader" }}
{{- $servesApi := ne $role "leader" }}
{{- $name := ternary "federation-hub" "federation-hub-leader" $servesApi }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  replicas: {{ ternary .Values.replicas .Values.leaderReplicas $servesApi }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $name }}
  # A new replica is ready before it has looked at the database. One that refuses the schema exits within this time.
  minReadySeconds: 20
  strategy:
    {{- if and $servesApi .Values.hostNetwork }}
    # A further pod would need a further node, since it takes the node's ports.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" $name) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "federation.hub/config-checksum" (include "hub.config" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: federation-hub
      enableServiceLinks: false
      {{- if and $servesApi .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser }}
        runAsUser: {{ int64 . }}
        runAsGroup: {{ int64 . }}
        # libpq takes a key only if others cannot read it, so the hub reads it through its group.
        fsGroup: {{ int64 . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          {{- with .Values.image }}
          image: {{ ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - serve
            - --config=/etc/federation-hub/config.yaml
            - --log-level={{ .Values.logLevel }}
            {{- with $role }}
            - --role={{ . }}
            {{- end }}
            - --shutdown-delay=5
            - --https-address=:{{ .Values.ports.https }}
            - --http-address=:{{ .Values.ports.http }}
          env:
            - name: HUB_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ quote $database.secretName }}, key: {{ quote $database.urlKey }}}
            - {name: PGSSLMODE, value: {{ $database.sslMode }}}
            {{- if $database.caKey }}
            - {name: PGSSLROOTCERT, value: /etc/federation-hub-database/ca.crt}
            {{- else if hasPrefix "verify" $database.sslMode }}
            - {name: PGSSLROOTCERT, value: /etc/ssl/certs/ca-certificates.crt}
            {{- end }}
            {{- if $database.clientCertificateSecretName }}
            - {name: PGSSLCERT, value: /etc/federation-hub-database-client/tls.crt}
            - {name: PGSSLKEY, value: /etc/federation-hub-database-client/tls.key}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.ports.https }}}
            - {name: http, containerPort: {{ .Values.ports.http }}}
            {{- if and $servesApi (include "hub.hasVirtualNodes" .) }}
            - {name: kubelet, containerPort: {{ include "hub.kubeletPort" . }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Patient, since a replica answers slowly while it lists very many jobs.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Until the API server has stopped sending it webhook calls.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/federation-hub, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $database.caKey }}
            - {name: database, mountPath: /etc/federation-hub-database, readOnly: true}
            {{- end }}
            {{- if $database.clientCertificateSecretName }}
            - {name: database-client, mountPath: /etc/federation-hub-database-client, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: federation-hub}}
        # OpenSSL takes a key only from a file. In memory, none reaches the node's disk.
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- if $database.caKey }}
        - name: database
          secret:
            secretName: {{ $database.caSecretName | default $database.secretName | quote }}
            items: [{key: {{ quote $database.caKey }}, path: ca.crt}]
        {{- end }}
        {{- with $database.clientCertificateSecretName }}
        - {name: database-client, secret: {secretName: {{ quote . }}, defaultMode: 288}} # Octal 440.
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: {{ $name }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- if or $servesApi .Values.leaderReplicas }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  {{- include "hub.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $name }}
{{- end }}
{{- end }}
{{- end }}
