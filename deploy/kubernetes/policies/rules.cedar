// An agent may do only what a `permit` allows. List every further file in kustomization.yaml.
