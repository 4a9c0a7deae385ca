# Nothing passes but what is named here. The namespaces and addresses are examples: put in your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default-deny
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dns-and-metrics
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 8789 }]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
          podSelector:
            matchLabels: { k8s-app: kube-dns }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
# Agents reach only their own listener, and the gate reaches no target.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gate
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: gate }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: agents }
      ports: [{ port: 8787 }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: ingress }
      ports: [{ port: 8788 }]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: postgres }
      ports: [{ port: 5432 }]
    # The login provider, and whatever takes the notifications.
    - to: [{ ipBlock: { cidr: 203.0.113.0/24 } }]
      ports: [{ port: 443 }, { port: 587 }]
---
# Deleting this policy stops writes. The way to the store is in it too: a writer that kept the store
# would go on taking read actions that it cannot carry out, and keep them from the reader.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: writer
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: writer }
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: postgres }
      ports: [{ port: 5432 }]
    # Each connection's `url` and `read_url`.
    - to: [{ ipBlock: { cidr: 192.0.2.0/24 } }, { ipBlock: { cidr: 198.51.100.0/24 } }]
      ports: [{ port: 443 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reader
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/component: reader }
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: postgres }
      ports: [{ port: 5432 }]
    # Each connection's `read_url`, or its `url` where it has none.
    - to: [{ ipBlock: { cidr: 198.51.100.0/24 } }]
      ports: [{ port: 443 }]
