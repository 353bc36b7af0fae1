{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "unloop.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unloop.labels" (list . "detector") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "unloop.selector" (list . "detector") | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with no peers would let everyone in. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports: [{port: http}]
      from: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- if .Values.nats.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "unloop.name" . }}-nats
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unloop.labels" (list . "nats") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "unloop.selector" (list . "nats") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: nats}]
      from:
        - podSelector:
            matchLabels: {{- include "unloop.selector" (list . "detector") | nindent 14 }}
        {{- with .Values.networkPolicy.natsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    - ports: [{port: cluster}]
      from:
        - podSelector:
            matchLabels: {{- include "unloop.selector" (list . "nats") | nindent 14 }}
{{- end }}
{{- end }}
