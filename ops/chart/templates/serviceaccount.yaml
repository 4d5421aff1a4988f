{{- $account := .Values.serviceAccount | default dict }}
{{- if $account.create }}
{{- $own := $account.annotations | default dict -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "loopeng.serviceAccount" (list . "worker") | quote }}
  labels: {{- include "loopeng.labels" (list . "service") | nindent 4 }}
  {{- include "loopeng.annotations" (list . $own) | nindent 2 }}
automountServiceAccountToken: false
---
# The job runs before Helm creates the account above. That one cannot be a hook: a hook is made
# again at each upgrade, which would revoke the tokens of the running pods.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "loopeng.serviceAccount" (list . "migrate") | quote }}
  labels: {{- include "loopeng.labels" (list . "migrate") | nindent 4 }}
  {{- include "loopeng.annotations" (list . $own (include "loopeng.forMigration" . | fromYaml)) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
