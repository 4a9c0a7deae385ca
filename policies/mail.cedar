// For mail-send. A mail can carry whatever the agent has read, and cannot be taken back.

@id("support-sends-mail")
permit (principal == Agent::"support-bot", action == Action::"mail.send", resource);

@id("outside-mail")
@escalate("A mail that leaves the company needs a person")
@approvers("support")
forbid (principal, action == Action::"mail.send", resource)
unless { context.params.to like "*@example.com" };
