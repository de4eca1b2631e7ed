{{- define "tejo.selector" -}}
app.kubernetes.io/name: tejo
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tejo.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "tejo.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
