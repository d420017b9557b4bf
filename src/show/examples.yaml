# One example of each component, which `lodestate components TYPE` shows. Together they are a project.
name: examples
secrets:
  token: {generate: password}
  key: {generate: base64}
state: {cluster: cluster}
defaults: {k8sCluster: cluster}
instances:
  cloudflare:
    type: cloudflare.connection.v1
    args: {apiToken: "${{ secrets.token }}"}

  edge:
    type: common.access-point.v1
    inputs: {gateway: traefik, tlsIssuers: [ca]}

  one:
    type: common.existing-server.v1
    args: {endpoint: 203.0.113.11, ssh: {user: root}}

  docs:
    type: common.route.v1
    inputs: {accessPoint: edge, service: web}
    args: {fqdn: docs.shop.test, path: /manual}

  office:
    type: dns.record-set.v1
    inputs: {dnsProviders: [dns]}
    args: {fqdn: office.example.com, values: [203.0.113.7]}

  dns:
    type: dns.rfc2136.v1
    args:
      server: ns1.example.com
      zones: [example.com]
      tsig: {name: lodestate, secret: "${{ secrets.key }}"}

  postgres:
    type: k8s.apps.postgresql.v1
    inputs: {resticRepo: backups}
    args: {storage: 20Gi, backupSchedule: "0 */6 * * *"}

  traefik:
    type: k8s.apps.traefik.v1
    dependsOn: [crds]
    args: {external: true}

  cache:
    type: k8s.apps.valkey.v1
    args: {storage: 1Gi}

  web:
    type: k8s.apps.workload.v1
    inputs: {accessPoint: edge}
    args:
      replicas: 2
      container:
        image: example/web:1
        port: 8080
        environment: {TOKEN: "${{ secrets.token }}"}
      route: {fqdn: www.shop.test}

  cert-manager:
    type: k8s.cert-manager.v1
    dependsOn: [crds]

  named:
    type: k8s.cluster-dns.v1
    inputs: {k8sCluster: cluster, dnsProviders: [dns]}
    args: {fqdn: nodes.example.com, apiFqdn: api.example.com}

  issuer:
    type: k8s.cluster-issuer.v1
    args: {name: letsencrypt}

  public:
    type: k8s.cluster-patch.v1
    inputs: {k8sCluster: cluster}
    args: {endpoints: [203.0.113.10]}

  settings:
    type: k8s.config-map.v1
    args:
      data: {LOG_LEVEL: info}

  letsencrypt-dns:
    type: k8s.dns01-issuer.v1
    dependsOn: [cert-manager]
    inputs: {dnsProvider: dns}
    args: {email: admin@example.com}

  cluster:
    type: k8s.existing-cluster.v1
    args: {context: production}

  crds:
    type: k8s.gateway-api.v1
    args: {channel: standard}

  gateway:
    type: k8s.gateway-controller.v1
    dependsOn: [crds]
    args: {className: traefik}

  podinfo:
    type: k8s.helm-chart.v1
    args:
      chart: {repo: "oci://registry.example.com/charts", name: podinfo, version: 1.2.3}
      values: {replicaCount: 2}

  letsencrypt:
    type: k8s.http01-issuer.v1
    dependsOn: [cert-manager]
    inputs: {gateway: traefik}
    args: {email: admin@example.com}

  ingress:
    type: k8s.ingress-controller.v1
    args: {className: nginx}

  own-cluster:
    type: k8s.kubeadm-cluster.v1
    inputs: {masters: [one], workers: []}
    args: {version: 1.34.3}

  apps:
    type: k8s.kustomize.v1
    args:
      path: overlays/production
      images: [{name: example/web, newTag: "2"}]

  extras:
    type: k8s.manifests.v1
    args:
      sources: [manifests]
      objects:
        - {apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}

  team:
    type: k8s.namespace.v1
    args:
      name: payments
      metadata: {labels: {team: payments}}

  closed:
    type: k8s.network-policy.v1
    inputs: {namespace: team}
    args: {isolateIngress: true, isolateEgress: true}

  uploads:
    type: k8s.persistent-volume-claim.v1
    args: {size: 10Gi}

  deployer:
    type: k8s.reduced-access-cluster.v1
    inputs: {k8sCluster: cluster}
    args:
      rules: [{apiGroups: [apps], resources: [deployments], verbs: [get, list, patch]}]

  registry:
    type: k8s.registry.v1
    args: {host: registry.example.com, username: deploy, password: "${{ secrets.token }}"}

  rendered:
    type: k8s.rendered-chart.v1
    args:
      chart: {repo: "https://charts.example.com", name: agent, version: 1.2.3}
      values: {interval: 30s}

  nightly:
    type: k8s.script.v1
    args:
      schedule: 0 3 * * *
      packages: [curl]
      main: curl -fsS https://example.com/refresh

  keys:
    type: k8s.secret.v1
    args:
      stringData: {token: "${{ secrets.token }}"}

  legacy:
    type: k8s.service.v1
    args:
      selector: {app: legacy}
      port: {port: 80, targetPort: 8080}

  public-only:
    type: network.endpoint-filter.v1
    inputs: {endpoints: [host]}
    args: {endpointFilter: [public]}

  host:
    type: network.l3-endpoint.v1
    args: {endpoint: 203.0.113.7}

  mail:
    type: network.l4-endpoint.v1
    args: {endpoint: "smtp.example.com:587"}

  payments-api:
    type: network.l7-endpoint.v1
    args: {endpoint: "https://pay.example.com/v1"}

  managed:
    type: postgresql.connection.v1
    args: {host: db.example.com, user: admin, password: "${{ secrets.token }}"}

  orders-db:
    type: postgresql.database.v1
    inputs: {connection: postgres}
    args: {extensions: [citext]}

  platform:
    type: project.outputs.v1
    args: {project: platform}

  backups:
    type: restic.repository.v1
    args:
      password: ${{ secrets.token }}
      namespace: postgres
      storage: 20Gi
      retention: {daily: 30}

  wildcard:
    type: tls.certificate.v1
    inputs: {tlsIssuers: [ca]}
    args: {dnsNames: ["*.shop.test"]}

  ca:
    type: tls.local-ca.v1
    args: {zones: [shop.test]}
