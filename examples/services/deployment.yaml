# Two web servers. Each is queued by itself, and answers with its own name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    kueue.x-k8s.io/queue-name: sandbox
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 1 } # So that it can roll while its queue is full.
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: busybox
          command: [sh, -c, "hostname > /tmp/index.html; httpd -f -p 8080 -h /tmp"]
          ports: [{ containerPort: 8080 }]
          resources: { requests: { cpu: 100m } }
