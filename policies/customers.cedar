// For customer-update. No rule is needed to keep tenants apart: the connection binds the agent's.

@id("tenants-update-customers")
permit (principal, action == Action::"customer.record.update", resource)
when { principal has tenant };

@id("account-recovery")
@escalate("Whoever holds the mail address or the phone can take over the account")
@approvers("support")
forbid (principal, action == Action::"customer.record.update", resource)
when { context.params has email || context.params has phone };
