apiVersion: moorage.dev/v1alpha1
kind: Offering
metadata:
  name: hello
spec:
  description: A small web server, for trying Moorage out
  namespace: hello
  versions:
    - version: "1.0.0"
      chart: {url: "bundle://hello"}
  channels:
    stable: "1.0.0"
  presets:
    single:
      description: One pod
    ha:
      description: Two pods
      values: {replicas: 2}
  defaultPreset: single
  parameters: [message, replicas, image]
  parameterSchemas:
    message: {type: string, description: The text of the page}
    replicas: {type: integer, minimum: 0, description: The number of pods}
    image: {type: string, description: An image that has busybox's httpd}
