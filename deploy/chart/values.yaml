image:
  # Build it from the Dockerfile, and push it where the manager can pull it.
  repository: federation-hub
  # Default: the chart's appVersion.
  tag: ""
  # Such as sha256:... It takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One leads. All serve the webhooks, without which no job can be submitted.
replicas: 2
# Above 0, the leader runs in this many pods of its own, so that a busy scheduler cannot slow the webhooks.
leaderReplicas: 0

database:
  # A Secret in the hub's namespace, which you make.
  secretName: federation-hub-database
  # Its key with the postgresql:// URL.
  urlKey: url
  # Its key with the authority of the server's certificate. Without one, the image's public authorities count.
  caKey: ""
  # The Secret with that key, if it is another, as with CloudNativePG.
  caSecretName: ""
  # A Secret with tls.crt and tls.key, if the server asks for a client certificate.
  clientCertificateSecretName: ""
  # libpq's sslmode. One in the URL goes before it.
  sslMode: verify-full

# The configuration file (docs/configuration.md), as keys or as text: --set-file config=hub.yaml
config:

logLevel: info

# Workers as Nodes of the manager, and their pods on them (docs/virtual-nodes.md).
virtualNodes:
  # The same as config.virtualNodes.enable.
  enable: false
  # For the upgrade that switches them off: the hub keeps the rights that it needs to remove them.
  keepRights: false

# false leaves out the CRDs and the namespace, as for `helm template | kubectl delete`.
crds: true

service:
  port: 443
  # For a hub outside the cluster: its host. Set port to its HTTPS port, and replicas to 0.
  externalName: ""

# Those of the pods.
ports: {https: 9443, http: 8080}

# For a cluster whose API server cannot reach pods' addresses, such as EKS with an overlay network.
hostNetwork: false

networkPolicy:
  enabled: false
  # Who may call the webhooks, as the `from` of a NetworkPolicy, such as [{ipBlock: {cidr: 10.0.0.0/28}}].
  apiServer: []
  # Who may read the metrics. Empty is anyone.
  metrics: []

# Who may use the commands without one of the hub's user roles. It shows them only what they could read anyway.
userSubjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

serviceAccount:
  annotations: {}

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

# null where the cluster chooses, as OpenShift does.
runAsUser: 65532

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# For kubeconfigs of type Path, credential programs or a proxy.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
