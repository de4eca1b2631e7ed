apiVersion: v1
kind: Service
metadata:
  {{- include "tejo.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "tejo.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 7878, targetPort: http }
{{- if .Values.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "tejo.metadata" . | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "tejo.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: { name: {{ quote .Values.secret }}, key: TEJO_READ_TOKEN }
{{- end }}
