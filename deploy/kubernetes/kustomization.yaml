# docs/guides/operations.md says how to build the image and make the three Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: writgate
labels:
  - pairs: { app.kubernetes.io/name: writgate }
    includeTemplates: true
resources: [namespace.yaml, network.yaml, gate.yaml, writer.yaml, reader.yaml]
images:
  - { name: writgate, newName: example.com/writgate-with-handlers, newTag: 0.1.0 }
# Their names follow their content, so a change rolls out.
configMapGenerator:
  - name: config
    files: [writgate.toml]
  - name: policies
    files: [policies/rules.cedar]
