{{- if .Values.autoscaling.enabled }}
{{- $most := min .Values.autoscaling.maxReplicas .Values.storage.partitions }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "unloop.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "unloop.labels" (list . "detector") | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "unloop.name" . }}}
  minReplicas: {{ min .Values.autoscaling.minReplicas $most }}
  maxReplicas: {{ $most }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.targetCPUPercent }}}
  behavior:
    # Each change moves partitions, whose runs are then rebuilt.
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
