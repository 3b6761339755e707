# Two days of small jobs, and a run every twelve hours that needs a whole worker.
workers:
  - name: east
    nodes: [{ count: 4, allocatable: { nvidia.com/gpu: 8 } }]
  - name: west
    nodes: [{ count: 4, allocatable: { nvidia.com/gpu: 8 } }]
workloads:
  - name: notebook
    queue: research
    count: 480
    every: 6m
    runtime: 100m
    maxRuntime: 2h
    requests: { nvidia.com/gpu: 1 }
  - name: fine-tune
    queue: research
    count: 64
    every: 45m
    runtime: 3h
    maxRuntime: 4h
    requests: { nvidia.com/gpu: 4 }
  - name: pretrain
    queue: research
    count: 4
    start: 3h
    every: 12h
    runtime: 4h
    maxRuntime: 5h
    pods: 4
    requests: { nvidia.com/gpu: 8 }
