type: acme.tenant.v1
meta:
  title: Tenant
  category: Acme
  description: A team's namespace, and the account `deployer` with all that the team's project needs.
args:
  name: {type: string}
inputs:
  k8sCluster: {entity: k8s.cluster.v1}
instances:
  rights:
    type: k8s.manifests.v1
    inputs: {k8sCluster: inputs.k8sCluster}
    args:
      namespace: ${{ args.name }}
      objects:
        - {apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
        # Its own namespace, which has its state too.
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: Role
          metadata: {name: deployer}
          rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
        - &binding
          apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata: {name: deployer}
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
          subjects: [{kind: ServiceAccount, name: deployer, namespace: "${{ args.name }}"}]
        # The platform's outputs.
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: Role
          metadata: {name: "outputs-${{ args.name }}", namespace: lodestate}
          rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [outputs.platform], verbs: [get]}]
        - <<: *binding
          metadata: {name: "outputs-${{ args.name }}", namespace: lodestate}
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "outputs-${{ args.name }}"}
        # The Gateway, whose listener has to admit its routes.
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: Role
          metadata: {name: "gateway-${{ args.name }}", namespace: edge}
          rules: [{apiGroups: [gateway.networking.k8s.io], resources: [gateways], resourceNames: [traefik], verbs: [get, patch]}]
        - <<: *binding
          metadata: {name: "gateway-${{ args.name }}", namespace: edge}
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "gateway-${{ args.name }}"}
