//! Names and ports that tests running side by side do not share.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

/// `PREFIX-` and five digits that no other call in this process gives.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:05}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A loopback port that is free for TCP and UDP, for a server that cannot pick its own.
pub fn free_port() -> u16 {
    // Below the range that the kernel hands out, so that no connection takes it before
    // the server does.
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id() % 200 * 100;
    std::iter::repeat_with(|| {
        10_000 + ((start + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16
    })
    .find(|&port| {
        let address = (Ipv4Addr::LOCALHOST, port);
        TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok()
    })
    .unwrap()
}
