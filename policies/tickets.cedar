// For issue-create and issue-transition.

@id("support-handles-tickets")
permit (principal == Agent::"support-bot", action in Action::"ticket.*", resource);

// A ticket's text comes from a customer's words, and these can be private.
@id("public-repository")
@escalate("Everyone can read what is written here")
forbid (principal, action in Action::"ticket.*", resource)
unless { context.params.repository == "acme/support" };

// The facts have the labels as the repository spells them; the params may differ in case.
@id("incident-label")
@escalate("This label pages whoever is on call")
@approvers("ops")
forbid (principal, action == Action::"ticket.create", resource)
when { context.facts.new_labels.contains("incident") };
