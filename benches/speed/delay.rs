//! Distance, on loopback. Bytes are delayed and not decrypted, so handshakes cost their
//! round trips too.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

/// An address that leads to `server`, with `round_trip` added.
pub(crate) fn before(server: SocketAddr, round_trip: Duration) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            thread::spawn(move || {
                // TCP's own handshake.
                thread::sleep(round_trip);
                let far = TcpStream::connect(server).unwrap();
                carry(
                    near.try_clone().unwrap(),
                    far.try_clone().unwrap(),
                    round_trip / 2,
                );
                carry(far, near, round_trip / 2);
            });
        }
    });
    address
}

/// Reads on while earlier bytes are in flight, so that the delay does not limit the bandwidth.
fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    to.set_nodelay(true).unwrap();
    let (send, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = send.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
