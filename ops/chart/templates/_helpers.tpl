{{/* Leaves room for a suffix: a StatefulSet has 52 characters for its name. */}}
{{- define "loopeng.name" -}}
{{- $name := contains "loopeng" .Release.Name | ternary .Release.Name (print .Release.Name "-loopeng") }}
{{- $name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{/* Takes (list $ COMPONENT), as does loopeng.labels. */}}
{{- define "loopeng.selector" -}}
app.kubernetes.io/name: loopeng
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "loopeng.labels" -}}
{{- $own := include "loopeng.selector" . | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" (first .).Chart.AppVersion }}
{{- $_ := set $own "app.kubernetes.io/managed-by" (first .).Release.Service }}
{{- merge $own ((first .).Values.labels | default dict) | toYaml }}
{{- end }}

{{/* An object's annotations. Takes (list $ MAP...). Each map overrides those before it. */}}
{{- define "loopeng.annotations" -}}
{{- $all := dict }}
{{- range prepend (rest .) (first .).Values.annotations }}
{{- $all = mergeOverwrite $all (. | default dict) }}
{{- end }}
{{- with $all -}}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The annotations of an object that exists only while the job `migrate` runs. */}}
{{- define "loopeng.forMigration" -}}
helm.sh/hook: pre-install,pre-upgrade
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* More items for a list that has some already. */}}
{{- define "loopeng.items" -}}
{{ with . }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* Takes (list $ COMPONENT). Empty for the namespace's default account. */}}
{{- define "loopeng.serviceAccount" -}}
{{- $account := (first .).Values.serviceAccount | default dict }}
{{- if $account.create -}}
{{ $account.name | default (include "loopeng.name" (first .)) }}{{ if eq (last .) "migrate" }}-migrate{{ end }}
{{- else -}}
{{ $account.name | default "" }}
{{- end }}
{{- end }}

{{/* A part's values on top of `pods`, as YAML. Takes (list $ VALUES COMPONENT). */}}
{{- define "loopeng.part" -}}
{{- $shared := (first .).Values.pods | default dict }}
{{- $own := index . 1 }}
{{- $part := mustMergeOverwrite (dict "serviceAccountName" (include "loopeng.serviceAccount" .)) (deepCopy $shared) $own }}
{{- range list "tolerations" "envSecrets" "extraEnv" "extraVolumes" "extraVolumeMounts" }}
{{- $_ := set $part . (concat (get $shared . | default list) (get $own . | default list)) }}
{{- end }}
{{- toYaml $part }}
{{- end }}

{{/* Takes (list $ PART COMPONENT), and optionally a map of more annotations. */}}
{{- define "loopeng.podMetadata" -}}
{{- $part := index . 1 }}
{{- $component := list (first .) (index . 2) }}
{{- $selector := include "loopeng.selector" $component | fromYaml -}}
labels: {{- merge $selector ($part.podLabels | default dict) (include "loopeng.labels" $component | fromYaml) | toYaml | nindent 2 }}
{{ include "loopeng.annotations" (concat (list (first .) $part.podAnnotations) (slice . 3)) }}
{{- end }}

{{/* Settings common to all pods. Takes (list $ PART UID). */}}
{{- define "loopeng.pod" -}}
automountServiceAccountToken: false
{{- range $key, $value := pick (index . 1) "serviceAccountName" "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- /* Service links would add variables named LOOPENG_*. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The file that the installer writes. A new profile gets a new name, and so new pods. */}}
{{- define "loopeng.installedProfile" -}}
{{ .Files.Get "files/seccomp.json" | sha256sum | trunc 12 }}.json
{{- end }}

{{/* The profile's path in the kubelet's seccomp folder, or nothing.
     `helm upgrade --reuse-values` from an older chart has no `seccomp` at all. */}}
{{- define "loopeng.profile" -}}
{{- $seccomp := .Values.seccomp | default dict }}
{{- if and $seccomp.install $seccomp.localhostProfile }}
{{- fail "set seccomp.install or seccomp.localhostProfile, not both" }}
{{- else if $seccomp.install -}}
loopeng/{{ include "loopeng.installedProfile" . }}
{{- else -}}
{{ $seccomp.localhostProfile | default "" }}
{{- end }}
{{- end }}

{{- define "loopeng.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A key of the service's Secret. Takes (list $ KEY). A pod does not start while one is missing. */}}
{{- define "loopeng.secret" -}}
valueFrom: {secretKeyRef: {name: {{ (first .).Values.secrets.service | quote }}, key: {{ last . }}}}
{{- end }}

{{/* Takes a list of the names of Secrets. */}}
{{- define "loopeng.envFrom" -}}
{{- with . -}}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* Settings common to loopeng's containers. Takes `root` and `part`, the part's values;
     `token` or `fleet` for a container that needs one; and `sandboxes` for one that runs a loop's
     commands. */}}
{{- define "loopeng.container" -}}
{{- $values := .root.Values -}}
image: {{ .part.image | default $values.image | quote }}
resources: {{- toYaml .part.resources | nindent 2 }}
{{ include "loopeng.unprivileged" . }}
  {{- with and .sandboxes (include "loopeng.profile" .root) }}
  seccompProfile: {type: Localhost, localhostProfile: {{ quote . }}}
  {{- end }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: LOOPENG_DATABASE_URL
    {{ include "loopeng.secret" (list .root "LOOPENG_DATABASE_URL") }}
  - name: LOOPENG_BROKER_URL
    {{ include "loopeng.secret" (list .root "LOOPENG_BROKER_URL") }}
  {{- if .token }}
  - name: LOOPENG_TOKEN
    {{ include "loopeng.secret" (list .root "LOOPENG_TOKEN") }}
  {{- if $values.secrets.metricsToken }}
  - name: LOOPENG_METRICS_TOKEN
    {{ include "loopeng.secret" (list .root "LOOPENG_METRICS_TOKEN") }}
  {{- end }}
  {{- end }}
  - {name: LOOPENG_HOME, value: /var/lib/loopeng}
  - {name: LOOPENG_URL, value: {{ quote $values.url }}}
  - {name: LOOPENG_CACHE_GB, value: {{ .part.cacheGB | default $values.worker.cacheGB | quote }}}
  {{- /* Kubernetes refuses to apply a name twice, so only the last entry for each is kept. */}}
  {{- $last := dict }}
  {{- range .part.extraEnv }}
  {{- $_ := set $last .name . }}
  {{- end }}
  {{- range $name, $value := $values.env }}
  {{- if not (hasKey $last $name) }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
  {{- end }}
  {{- range uniq (.part.extraEnv | default list) }}
  {{- if deepEqual . (get $last .name) }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{ include "loopeng.envFrom" (concat ($values.secrets.env | default list) (.part.envSecrets | default list)) }}
volumeMounts:
  - {name: home, mountPath: /var/lib/loopeng}
  - {name: tmp, mountPath: /tmp}
  {{- if $values.secrets.git }}
  - {name: git, mountPath: /run/secrets/git, readOnly: true}
  {{- end }}
  {{- if .fleet }}
  - {name: fleet, mountPath: /fleet, readOnly: true}
  {{- end }}
  {{- include "loopeng.items" .part.extraVolumeMounts | nindent 2 }}
{{- end }}

{{/* The volumes of loopeng.container. Takes `root` and `part`. */}}
{{- define "loopeng.volumes" -}}
{{- $disk := .part.diskGB | default .root.Values.worker.diskGB -}}
- name: home
  emptyDir: {sizeLimit: {{ $disk }}Gi}
{{- /* A sandbox that cannot mount keeps its TMPDIR here, and exceeding the limit evicts the pod. */}}
- name: tmp
  emptyDir: {sizeLimit: {{ if .sandboxes }}{{ $disk }}{{ else }}1{{ end }}Gi}
{{- with .root.Values.secrets.git }}
- name: git
  secret: {secretName: {{ quote . }}, defaultMode: 288} # r--r-----
{{- end }}
{{ include "loopeng.items" .part.extraVolumes }}
{{- end }}

{{/* Takes `beat` or `worker`. The file is touched even while the database is down, so an outage
     restarts nothing. */}}
{{- define "loopeng.alive" -}}
{{- $check := printf "find /var/lib/loopeng/%s.alive -mmin -1 | grep -q ." . -}}
startupProbe:
  exec: {command: [sh, -c, {{ quote $check }}]}
  periodSeconds: 3
  timeoutSeconds: 5
  failureThreshold: 60
livenessProbe:
  exec: {command: [sh, -c, {{ quote $check }}]}
  periodSeconds: 20
  timeoutSeconds: 10
{{- end }}

{{- define "loopeng.prometheusUrl" -}}
{{- if .Values.prometheus.enabled -}}
http://{{ include "loopeng.name" . }}-prometheus.{{ .Release.Namespace }}.svc:9090
{{- else -}}
{{ required "Grafana and autoscaling need a Prometheus: enable the chart's, or set prometheus.url" .Values.prometheus.url }}
{{- end }}
{{- end }}

{{/* A StatefulSet's volume claim. Takes its `storage`. */}}
{{- define "loopeng.claim" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ quote .size }}}}
      {{- with .className }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end }}
