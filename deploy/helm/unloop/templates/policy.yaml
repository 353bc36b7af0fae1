apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "unloop.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unloop.labels" (list . "detector") | nindent 4 }}
data:
  policy.yaml: {{ include "unloop.policy" . | toJson }}
