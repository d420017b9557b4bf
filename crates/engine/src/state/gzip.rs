//! How state and its history are compressed. The same content always gives the same bytes.

use std::io::{self, BufWriter, Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::Serialize;

/// The JSON of `content`, which is never in memory as a whole.
pub(super) fn pack(content: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut encoder = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(2)));
    serde_json::to_writer(&mut encoder, content)?;
    encoder.into_inner()?.finish()
}

pub(super) fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut content)?;
    Ok(content)
}
