// For kubernetes-scale. Its targets are NAMESPACE/NAME, so `in` covers a namespace.

@id("ops-scales")
permit (principal == Agent::"ops-bot", action == Action::"cloud.deployment.scale", resource)
when { context.params.replicas <= 50 };

@id("big-steps")
@escalate("More than halving or doubling a deployment of the shop needs a person")
@approvers("ops")
forbid (principal, action == Action::"cloud.deployment.scale", resource in Target::"cluster/shop")
when {
    context.params.replicas * 2 < context.facts.replicas ||
    context.params.replicas > context.facts.replicas * 2
};
