# A short burst, with no quota, on a local supervisor of 1 to 6 workers.
arrivals: 6/s for 30s
jobSeconds: 2.2
concurrency: 4
targetPerWorker: 8
platform: local
maxReplicas: 6
coldStartSeconds: 0
onRefusal: defer
