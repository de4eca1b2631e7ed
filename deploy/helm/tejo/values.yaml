# An image of `tejo`, or of your own program, as deploy/Dockerfile makes one. Required.
image: ""
imagePullSecrets: []
replicas: 3

# As --cluster and --store, such as etcd://etcd/shop and s3://bucket/shop. Required.
etcd: ""
store: ""

# A Secret whose keys become variables: TEJO_TOKEN, and as needed TEJO_READ_TOKEN, AWS_*, and the logins of etcd and brokers.
secret: tejo
# A Secret with ca.pem, cert.pem and key.pem from `tejo cluster certs`. All nodes can share one.
certificates: tejo-certificates

# As --allow-host. Jobs get the Secret's logins only for these.
allowHosts: []
# Further names by which the API is reached, such as an Ingress's.
hostNames: []
extraArgs: []

# For a role that grants access to the store.
serviceAccountName: ""

# The CPU limit, if there is one, sets the number of threads and the default parallelism.
resources:
  requests: { cpu: "1", memory: 512Mi }
  limits: { cpu: "2", memory: 2Gi }

# The volume that file endpoints are in. It must be the same on all nodes, such as a ReadWriteMany claim [default: none].
files: {}
# The volume for copies of state on disk [default: an emptyDir].
scratch: {}

nodeSelector: {}
tolerations: []

# Needs the Prometheus operator, and TEJO_READ_TOKEN in the Secret.
podMonitor: false
