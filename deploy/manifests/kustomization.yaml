# Apply permanent.yaml before this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - decklog.yaml
# To use the image that you pushed, add here or in an overlay:
# images:
#   - {name: decklog, newName: registry.example.com/decklog}
