type: acme.service.v1
meta:
  title: Service
  category: Acme
  description: A web app behind the platform's gateway, with a session key of its own.
args:
  image: {type: string}
  host: {type: string, description: The name that it is reached by.}
  greeting: {type: string, default: Hello}
  replicas: {type: integer, minimum: 1, default: 1}
inputs:
  k8sCluster: {entity: k8s.cluster.v1}
  accessPoint: {entity: common.access-point.v1}
secrets:
  session: {generate: hex}
instances:
  app:
    type: k8s.apps.workload.v1
    inputs: {k8sCluster: inputs.k8sCluster, accessPoint: inputs.accessPoint}
    args:
      replicas: ${{ args.replicas }}
      route: {fqdn: "${{ args.host }}"}
      files:
        /www/index.html: "${{ args.greeting }}"
        /www/robots.txt: {from: robots.txt}
      container:
        image: ${{ args.image }}
        command: [httpd, -f, -p, "8080", -h, /www]
        port: 8080
        environment: {SESSION_KEY: "${{ secrets.session }}"}
outputs:
  service: app.service
tests:
  plain:
    args: {image: "example/web:1", host: web.example.com}
