# A sweep that would use everything, and a large run every six hours.
timeToStop: 30s
workloads:
  - queue: vision
    count: 400
    runtime: 90m
    requests: { nvidia.com/gpu: 1 }
  - queue: language
    count: 4
    start: 10m
    every: 6h
    runtime: 3h
    pods: 2
    requests: { nvidia.com/gpu: 8 }
