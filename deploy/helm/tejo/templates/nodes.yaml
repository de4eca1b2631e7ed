{{- $name := .Release.Name }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := concat (list $name $service (print $service ".svc") (print $service ".svc.cluster.local")) .Values.hostNames }}
# A node has no state of its own. This is a StatefulSet so that nodes keep their names, and are replaced one at a time.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tejo.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name | quote }}
  podManagementPolicy: Parallel
  # Pipelines spread onto a new node before the next one goes.
  minReadySeconds: 10
  selector:
    matchLabels:
      {{- include "tejo.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tejo.selector" . | nindent 8 }}
    spec:
      # SIGTERM drains a node, in 40 s at most.
      terminationGracePeriodSeconds: 60
      # Otherwise a Service named tejo would set variables that begin with TEJO_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      serviceAccountName: {{ .Values.serviceAccountName | default "default" | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tejo.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tejo
          image: {{ required "set `image`; see deploy/Dockerfile" .Values.image | quote }}
          args:
            - serve
            - --log-format=json
            - --listen=0.0.0.0:7878
            - --state-dir=/tmp/state
            - --root=/data
            - --node-listen=0.0.0.0:7879
            - --advertise=$(POD_IP):7879
            - --node-certs=/etc/tejo
            - {{ print "--cluster=" (required "set `etcd`, such as etcd://etcd/shop" .Values.etcd) | quote }}
            - {{ print "--store=" (required "set `store`, such as s3://bucket/shop" .Values.store) | quote }}
            - {{ print "--host-name=" (join "," $hosts) | quote }}
            {{- range .Values.allowHosts }}
            - {{ print "--allow-host=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          envFrom:
            - secretRef: { name: {{ quote .Values.secret }} }
          ports:
            - { name: http, containerPort: 7878 }
            - { name: nodes, containerPort: 7879 }
          # A node listens only once it has joined, and waits up to a minute for that.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 45
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          # It takes longer to fail than a change of leader does.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Time for the Service to stop sending requests here.
            preStop: { sleep: { seconds: 5 } }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: certificates, mountPath: /etc/tejo, readOnly: true }
            - { name: scratch, mountPath: /tmp }
            {{- if .Values.files }}
            - { name: files, mountPath: /data }
            {{- end }}
      volumes:
        - name: certificates
          secret: { secretName: {{ quote .Values.certificates }}, defaultMode: 0440 }
        - {{ merge (dict "name" "scratch") (.Values.scratch | default (dict "emptyDir" dict)) | toJson }}
        {{- with .Values.files }}
        - {{ merge (dict "name" "files") . | toJson }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tejo.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tejo.selector" . | nindent 6 }}
