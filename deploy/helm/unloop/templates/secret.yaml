{{- $name := printf "%s-auth" (include "unloop.name" .) }}
{{- $keys := list }}
{{- if not .Values.tokens.existingSecret }}
  {{- $keys = concat $keys (list "operator-token" "viewer-token") }}
  {{- if .Values.tokens.sharedAgentToken }}{{ $keys = append $keys "agent-token" }}{{ end }}
{{- else if .Values.tokens.extra }}
  {{- fail "tokens.extra adds to the generated tokens; with tokens.existingSecret, put them in that Secret's file" }}
{{- end }}
{{- if not .Values.redaction.existingSecret }}{{ $keys = append $keys "redact-key" }}{{ end }}
{{- if and .Values.nats.enabled (not .Values.nats.existingSecret) }}
  {{- $keys = concat $keys (list "detector-password" "route-password") }}
  {{- range .Values.nats.agents }}{{ $keys = append $keys (printf "agent-%s-password" .) }}{{ end }}
{{- end }}
{{- if $keys }}
{{- /* What was generated before stays. A key that is removed from the Secret is made afresh. */}}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $secrets := dict }}
{{- range $keys }}
  {{- $_ := set $secrets . (get $stored . | b64dec | default (printf "unloop_%s" (randAlphaNum 32))) }}
{{- end }}
{{- if not .Values.tokens.existingSecret }}
  {{- $tokens := list }}
  {{- range $role := list "operator" "viewer" "agent" }}
    {{- with get $secrets (printf "%s-token" $role) }}
      {{- $tokens = append $tokens (dict "name" $role "role" $role "agents" (list "*") "sha256" (sha256sum .)) }}
    {{- end }}
  {{- end }}
  {{- $_ := set $secrets "tokens.yaml" (toYaml (dict "version" 1 "tokens" (concat $tokens .Values.tokens.extra))) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unloop.labels" (list . "detector") | nindent 4 }}
  annotations:
    # The stored runs outlive the release, and their redacted values compare equal only under the same key.
    helm.sh/resource-policy: keep
data:
  {{- range $key, $value := $secrets }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
