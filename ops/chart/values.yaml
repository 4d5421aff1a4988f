# Required: workers/Dockerfile, built and pushed to your registry. No image is published.
image: ""
imagePullSecrets: []

# Secrets that you create before you install. The chart holds only their names.
secrets:
  # Keys: LOOPENG_DATABASE_URL, LOOPENG_BROKER_URL, LOOPENG_TOKEN.
  # With Grafana also: GRAFANA_PASSWORD, LOOPENG_ALERT_WEBHOOK.
  service: loopeng
  # Whether that Secret also has LOOPENG_METRICS_TOKEN, which /metrics then needs.
  metricsToken: false
  # Every key of these becomes a variable: provider keys, and what the fleet file names.
  env: []
  # Keys: credentials for HTTPS; ssh_key and known_hosts for SSH.
  git: ""

# Plain variables, each a string, such as LOOPENG_LEASE_SECONDS or OPENAI_API_BASE.
env: {}

# The public URL of the web pages.
url: http://localhost:8787

# For every object and every pod.
labels: {}
annotations: {}

# The account of loopeng's pods. They never get its token for Kubernetes' API.
serviceAccount:
  # The job `migrate` then gets an account of its own, NAME-migrate, with the same annotations.
  create: false
  # Without `create`, an account that exists. Empty means the namespace's default.
  name: ""
  annotations: {}

# For the pods of migrate, beat, web and the workers. Each of those parts takes the same keys:
# its lists are added to these, its maps are merged with these, and its names replace these.
# `prometheus` and `grafana` take the keys too, and get nothing from here.
pods:
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""
  # Like secrets.env. Set it in one part to keep a Secret from the others.
  envSecrets: []
  # As in a pod: {name: HTTPS_PROXY, valueFrom: ...}. These replace those of `env`.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # A part may also have its own serviceAccountName.

# For the web pages, at the host of `url`.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # The Secret with the host's certificate.
  tlsSecret: ""

# Both need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
serviceMonitor: {enabled: false, labels: {}}
prometheusRule: {enabled: false, labels: {}}

# One for web, and one for each pool. maxUnavailable is a number of pods, or a percentage.
podDisruptionBudget: {enabled: false, maxUnavailable: 1}

# Denies all traffic but DNS, the release's own, and this.
networkPolicy:
  enabled: false
  # Peers that may connect to web and Grafana, such as the Ingress controller.
  users: []
  # Peers that may connect to web and Prometheus: your own Prometheus, or KEDA.
  monitoring: []
  # Whether the pods may connect to public addresses.
  internet: true
  # Required: egress rules for PostgreSQL and Redis, and any other private address that is needed.
  egress: []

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
    # 0 lets an idle pool stop all of its workers.
    min: 1
    max: 10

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
  # Like `ingress`, at the host of that URL.
  ingress: {enabled: false, className: "", annotations: {}, tlsSecret: ""}
  image: docker.io/grafana/grafana:12.1.1
  # Kubernetes refuses a change to this after the first install.
  storage: {size: 1Gi, className: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}
