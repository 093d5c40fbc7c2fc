{{- $image := "docker.io/library/busybox:1.37" }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- if dig "labels" "moorage.dev/bundled-images" "" .metadata }}
{{- $image = "localhost/busybox:bundled" }}
{{- end }}
{{- end }}
{{- $labels := dict "app.kubernetes.io/name" "hello" "app.kubernetes.io/instance" .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
data:
  index.html: {{ printf "%v\n" (.Values.message | default "") | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  selector: {{ toJson $labels }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson $labels }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations: {{ merge (dict "checksum/message" (toString .Values.message | sha256sum)) (.Values.podAnnotations | default dict) | toJson }}
    spec:
      automountServiceAccountToken: false
      # As a container's first process, httpd ignores SIGTERM.
      terminationGracePeriodSeconds: 2
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: {{ .Values.image | default $image | toJson }}
          command: [httpd, -f, -v, -p, "8080", -h, /www]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 5m, memory: 8Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: page, mountPath: /www}
      volumes:
        - name: page
          configMap: {name: {{ .Release.Name }}}
