version: v2
modules:
  - path: proto
  - path: activities/store/record
