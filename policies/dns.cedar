// For powerdns-record and cloudflare-record: `dns.*` is every action whose name starts so.

@id("ops-sets-records")
permit (principal == Agent::"ops-bot", action in Action::"dns.*", resource);

// Every zone counts as production unless it is listed, so that a new one starts out safe.
@id("production-zones")
@escalate("A change to a production zone needs a person")
@approvers("ops")
forbid (principal, action in Action::"dns.*", resource)
unless { ["staging.example.com"].contains(context.params.zone) };

@id("mail-records")
@reason("SPF, DKIM and DMARC records are changed by hand")
forbid (principal, action in Action::"dns.*", resource)
when {
    context.params.name like "_dmarc.*" ||
    context.params.name like "*._domainkey.*" ||
    // A write replaces every TXT value of its name, and SPF stands at the zone's own.
    (context.params.type == "TXT" && context.params.name == context.params.zone)
};
