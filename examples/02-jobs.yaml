# Four Jobs of 4 GPUs each. The quota holds three, so the last one waits its turn.
# The label is all that the hub needs.
apiVersion: batch/v1
kind: Job
metadata:
  name: train-resnet
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "6"]
          resources:
            limits: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 4 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-bert
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "6"]
          resources:
            limits: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 4 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-whisper
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "6"]
          resources:
            limits: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 4 }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-llama
  namespace: default
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: busybox
          command: [sleep, "2"]
          resources:
            limits: { cpu: 8, memory: 32Gi, nvidia.com/gpu: 4 }
