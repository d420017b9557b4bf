# An app team's project. It needs no more rights than the platform gives to blog/deployer.
name: blog
namespace: blog
state: {namespace: blog}
vars: {image: "busybox:1.37"}
components:
  - {git: ../composites, ref: v1}
defaults: {k8sCluster: cluster}
instances:
  cluster:
    type: k8s.existing-cluster.v1
    # This account may read neither the namespace kube-system nor the nodes.
    args: {id: main, externalIps: []}
  platform:
    type: project.outputs.v1
    args: {project: platform}
  web:
    type: acme.service.v1
    inputs: {accessPoint: platform.edge}
    args:
      image: ${{ vars.image }}
      host: blog.${{ platform.domain }}
      greeting: This is the blog.
