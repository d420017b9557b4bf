//! DNS records, on a real Knot server and on a mock for Cloudflare.

mod cloudflare;
pub(crate) mod knot;
mod mock;

/// A record set at the provider `dns`.
fn records(name: &str, args: &str) -> String {
    format!(
        "  {name}:\n    type: dns.record-set.v1\n    inputs: {{dnsProviders: [dns]}}\n    args: {{{args}}}\n"
    )
}
