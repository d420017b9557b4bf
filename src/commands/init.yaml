# yaml-language-server: $schema=lodestate.schema.json
name: NAME
namespace: NAME

vars:
  greeting: Hello from Lodestate        # override it with --var greeting=...

defaults:
  k8sCluster: cluster                   # fills this input wherever it is left out

instances:
  cluster:
    type: k8s.existing-cluster.v1       # the one that kubectl would use

  web:
    type: k8s.apps.workload.v1          # `lodestate components k8s.apps.workload.v1` lists its args
    args:
      files:
        /www/index.html: ${{ vars.greeting }}
      container:
        image: busybox:1.37
        command: [httpd, -f, -p, "8080", -h, /www]
        port: 8080
        readinessProbe: {httpGet: {port: 8080}}
      spec:
        template: {spec: {terminationGracePeriodSeconds: 1}}
