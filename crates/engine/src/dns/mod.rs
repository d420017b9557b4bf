//! DNS providers. Their objects are record sets: all the records of one type under one name.

mod cloudflare;
mod connection;
mod record_set;
mod rfc2136;

use std::sync::Arc;

use crate::provider::Provider;

/// The built-in providers, by the names that targets use.
pub(crate) fn providers() -> Vec<(String, Arc<dyn Provider>)> {
    vec![
        ("rfc2136".to_owned(), Arc::new(rfc2136::Rfc2136)),
        (
            "cloudflare".to_owned(),
            Arc::new(cloudflare::Cloudflare::default()),
        ),
    ]
}
