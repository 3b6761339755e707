# A made-up kind: one driver, and pools of trials.
jobKinds:
- apiVersion: tuning.example.com/v1
  kind: Sweep
  plural: sweeps
  suspend: spec.paused
  managedBy: spec.managedBy
  podSets:
  - {name: driver, template: spec.driver}
  - {each: spec.pools, nameFrom: name, template: template, count: [trials, podsPerTrial]}
  ready: {condition: AllRunning}
  succeeded: {field: status.phase, is: Done}
  failed: {field: status.phase, is: [Failed, TimedOut]}
  timeToLive: spec.deleteAfterSeconds
  strip: [spec.deleteWhenIdle]
