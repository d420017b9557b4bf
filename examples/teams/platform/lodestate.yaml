# The platform team's project. It owns the gateway and the certificate, and gives each app team a namespace.
# docs/guides/teams.md says how to run it with the two apps.
name: platform
vars:
  domain: apps.example.test
  teams: [shop, blog]
  chart: null
  traefikValues: {}
components: [tenant.yaml]
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  crds: {type: k8s.gateway-api.v1}
  traefik:
    type: k8s.apps.traefik.v1
    dependsOn: [crds]
    args: {namespace: edge, external: true, chart: "${{ vars.chart }}", values: "${{ vars.traefikValues }}"}
  ca: {type: tls.local-ca.v1}
  wildcard:
    type: tls.certificate.v1
    inputs: {tlsIssuers: [ca]}
    args: {namespace: edge, dnsNames: ["*.${{ vars.domain }}"]}
  edge:
    type: common.access-point.v1
    inputs: {gateway: traefik, certificates: [wildcard]}
  team:
    type: acme.tenant.v1
    forEach: ${{ vars.teams }}
    dependsOn: [traefik]
    args: {name: "${{ each.value }}"}
outputs:
  domain: ${{ vars.domain }}
  edge: edge.accessPoint
