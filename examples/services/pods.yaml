# A Pod, and a group of two that start together on one worker. `hub sandbox up` makes the queue.
apiVersion: v1
kind: Pod
metadata:
  name: report
  labels:
    kueue.x-k8s.io/queue-name: sandbox
spec:
  restartPolicy: Never
  containers:
    - name: report
      image: busybox
      command: [sh, -c, "echo adding up; sleep 2"]
      resources: { requests: { cpu: 100m } }
---
apiVersion: v1
kind: Pod
metadata:
  name: driver
  labels:
    kueue.x-k8s.io/queue-name: sandbox
    kueue.x-k8s.io/pod-group-name: pair
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  restartPolicy: Never
  containers:
    - name: driver
      image: busybox
      command: [sh, -c, "echo driving; sleep 2"]
      resources: { requests: { cpu: 100m } }
---
apiVersion: v1
kind: Pod
metadata:
  name: executor
  labels:
    kueue.x-k8s.io/queue-name: sandbox
    kueue.x-k8s.io/pod-group-name: pair
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  restartPolicy: Never
  containers:
    - name: executor
      image: busybox
      command: [sh, -c, "echo executing; sleep 2"]
      resources: { requests: { cpu: 200m } }
