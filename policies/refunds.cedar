// For stripe-refund. Amounts are in cents; limits.toml caps a day's total.

@id("support-refunds")
permit (principal == Agent::"support-bot", action == Action::"billing.refund.issue", resource);

// What was refunded before counts, so that one charge cannot be emptied in small steps.
@id("large-refunds")
@escalate("Refunds above $50 of one charge need a person")
@approvers("finance")
forbid (principal, action == Action::"billing.refund.issue", resource)
when { context.params.amount + context.facts.refunded > 5000 };

@id("very-large-refunds")
@escalate("Refunds above $1,000 of one charge need two people")
@approvers("finance")
@quorum("2")
forbid (principal, action == Action::"billing.refund.issue", resource)
when { context.params.amount + context.facts.refunded > 100000 };

@id("disputed-charges")
@reason("This charge is disputed; a refund could pay the customer twice")
forbid (principal, action == Action::"billing.refund.issue", resource)
when { context.facts.disputed };
