type: shop.service.v1
meta:
  title: Shop service
  category: Shop
  description: An HTTP service that can reach DNS and the services that it calls, and nothing else.
args:
  image: {type: string, default: "busybox:1.37"}
  replicas: {type: integer, default: 1}
  environment: {type: object, additionalProperties: {type: string}, default: {}}
  routes: {type: array, items: {type: object}, default: [], description: Where the access point serves it.}
inputs:
  k8sCluster: {entity: k8s.cluster.v1}
  calls: {entity: network.l4-endpoint.v1, multiple: true, required: false}
  accessPoint: {entity: common.access-point.v1, required: false}
instances:
  app:
    type: k8s.apps.workload.v1
    inputs: {k8sCluster: inputs.k8sCluster, accessPoint: inputs.accessPoint}
    args:
      replicas: ${{ args.replicas }}
      routes: ${{ args.routes }}
      files: {/www/index.html: ok}
      container:
        image: ${{ args.image }}
        command: [httpd, -f, -p, "8080", -h, /www]
        port: 8080
        environment: ${{ args.environment }}
        allowedEndpoints: ${{ inputs.calls }}
        readinessProbe: {httpGet: {port: 8080}}
        resources: {requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 64Mi}}
      networkPolicy: {isolateEgress: true, allowKubeDns: true}
outputs:
  service: app.service
  endpoints: app.endpoints
