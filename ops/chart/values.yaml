# Required: workers/Dockerfile, built and pushed to your registry. No image is published.
image: ""
imagePullSecrets: []

# Secrets that you create before you install. The chart holds only their names.
secrets:
  # Keys: LOOPENG_DATABASE_URL, LOOPENG_BROKER_URL, LOOPENG_TOKEN.
  # With Grafana also: GRAFANA_PASSWORD, LOOPENG_ALERT_WEBHOOK.
  service: loopeng
  # Every key of these becomes a variable: provider keys, and what the fleet file names.
  env: []
  # Keys: credentials for HTTPS; ssh_key and known_hosts for SSH.
  git: ""

# Plain variables, each a string, such as LOOPENG_LEASE_SECONDS or OPENAI_API_BASE.
env: {}

# The public URL of the web pages.
url: http://localhost:8787

# The fleet file, applied at each install and upgrade.
fleet:
  repos: {}
# The loop files that it names, by file name. `--set-file 'loopFiles.bump\.md=PATH'` reads one in.
loopFiles: {}

# workers/seccomp.json, for workers and web. Without it a loop's tests have no loopback of their own,
# and a loop with `services` is blocked. Set `install` or `localhostProfile`.
seccomp:
  # Adds a DaemonSet that writes the profile to every node.
  install: false
  # Or the path of a copy that your nodes have already, relative to the kubelet's seccomp folder.
  localhostProfile: ""
  installer:
    # Its pods run as root with a hostPath, which this namespace must allow.
    namespace: kube-system
    image: docker.io/library/busybox:1.37.0
    # The kubelet's --root-dir.
    kubeletDir: /var/lib/kubelet

# Defaults for the workers of every pool.
worker:
  replicas: 1
  slots: 16
  # How long the runs of a stopping worker may take to finish before they are requeued.
  drainSeconds: 300
  # Mirrors and cached setups stay within cacheGB. The rest of diskGB is for worktrees.
  cacheGB: 20
  diskGB: 40
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {cpu: "4", memory: 4Gi}
  # Needs KEDA. It replaces `replicas` with enough workers for the runs that are busy or could start.
  autoscaling:
    enabled: false
    min: 1
    max: 10
  # Like secrets.env, but only for workers.
  envSecrets: []
  nodeSelector: {}
  tolerations: []

# A pool may replace any value of `worker`, and `image`:
#   c: {image: registry.example/loopeng-c:0.1.0, slots: 4, autoscaling: {enabled: true}}
pools:
  default: {}

migrate:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}

beat:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}

web:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}

prometheus:
  enabled: true
  # If `enabled` is false: the URL of your own Prometheus, for Grafana and KEDA.
  url: ""
  image: docker.io/prom/prometheus:v3.5.0
  retention: 90d
  # Kubernetes refuses a change to this after the first install.
  storage: {size: 20Gi, className: ""}
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: "1", memory: 2Gi}

grafana:
  enabled: true
  # Grafana's public URL.
  url: http://localhost:3000
  image: docker.io/grafana/grafana:12.1.1
  # Kubernetes refuses a change to this after the first install.
  storage: {size: 1Gi, className: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}
