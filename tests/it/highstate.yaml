instances:
  k8s.existing-cluster.v1:home:
    id: k8s.existing-cluster.v1:home
    kind: unit
    type: k8s.existing-cluster.v1
    name: home
    args:
      autoDetectExternalIps: false
      externalIps: [203.0.113.7]
      apiEndpoints: ["203.0.113.7:6443"]
    position: {x: 0, y: 0}
  k8s.gateway-api.v1:crds:
    type: k8s.gateway-api.v1
    name: crds
    args: {version: 1.5.1}
    inputs:
      k8sCluster: [{instanceId: "k8s.existing-cluster.v1:home", output: k8sCluster}]
  k8s.apps.traefik.v1:edge:
    type: k8s.apps.traefik.v1
    name: edge
    args:
      external: true
      enableGatewayApi: true
      enableIngressApi: false
      scheduling: {nodeSelector: {zone: a}}
      values:
        c857cac5-caa6-4421-b82c-e561fbce6367: true
        value: |
          logs: {access: {enabled: true}}
          country: NO
    injectionInputs: [{hubId: base}]
  k8s.cert-manager.v1:certs:
    type: k8s.cert-manager.v1
    name: certs
    injectionInputs: [{hubId: base}]
  cloudflare.connection.v1:cloudflare:
    type: cloudflare.connection.v1
    name: cloudflare
  k8s.dns01-issuer.v1:acme:
    type: k8s.dns01-issuer.v1
    name: acme
    args:
      acmeServer: {type: custom, url: "https://acme.example.test/directory"}
    inputs:
      k8sCluster: [{instanceId: "k8s.cert-manager.v1:certs", output: k8sCluster}]
      dnsProvider: [{instanceId: "cloudflare.connection.v1:cloudflare", output: dnsProvider}]
  common.access-point.v1:edge:
    type: common.access-point.v1
    name: edge
    inputs:
      gateway: [{instanceId: "k8s.apps.traefik.v1:edge", output: gateway}]
      tlsIssuers: [{instanceId: "k8s.dns01-issuer.v1:acme", output: tlsIssuer}]
    hubInputs:
      dnsProviders: [{hubId: base}]
  k8s.apps.postgresql.v1:db:
    type: k8s.apps.postgresql.v1
    name: db
    injectionInputs: [{hubId: base}]
  k8s.apps.workload.v0:shop.web:
    type: k8s.apps.workload.v0
    name: shop.web
    args:
      appName: web
      image: example/web:1
      port: 8080
      replicas: 2
      fqdn: www.shop.test
      dataPath: /data
      manifest: {}
      httpRouteManifest: {spec: {}}
      service: {port: {port: 80, targetPort: 8080}, flavour: mint}
      config: {colour: red, spare: x}
      env:
        COUNTRY: NO
        TEMPLATE: ${{ left alone }}
        COLOUR: {configKey: colour}
        KEY: {secretKey: signing}
        DATABASE: {dependencyKey: postgresql.url}
    inputs:
      postgresql: [{instanceId: "k8s.apps.postgresql.v1:db", output: connection}]
    injectionInputs: [{hubId: apps}]
  dns.record-set.v1:mail.shop.test:
    type: dns.record-set.v1
    name: mail.shop.test
    args: {ttl: 300, endpointFilter: 'type == "ipv4"', waitLocal: false}
    inputs:
      l4Endpoints: [{instanceId: "k8s.apps.traefik.v1:edge", output: service, path: endpoints}]
    hubInputs:
      dnsProviders: [{hubId: apps}]
hubs:
  base:
    id: base
    inputs:
      - {instanceId: "k8s.gateway-api.v1:crds", output: k8sCluster}
      - {instanceId: "cloudflare.connection.v1:cloudflare", output: dnsProvider}
  apps:
    id: apps
    inputs:
      - {instanceId: "common.access-point.v1:edge", output: accessPoint}
    injectionInputs: [{hubId: base}, {hubId: apps}]
