# A rush of jobs that share a pool of 12 connections, so that no fleet can do more than 6 a second.
arrivals: 2/s for 5min, 10/s for 5min, 2/s for 10min
arrivalPattern: poisson
trueJobSeconds: 2
jobSigma: 0.8
concurrency: 4
startupSeconds: 20
targetWaitSeconds: 60
maxReplicas: 300
incidents: dependency 12
