//! The one way to read a whole HTTP answer into memory.

use bytes::{Bytes, BytesMut};

/// Reads the rest of an answer's body. It gives `None` as soon as that is known to be over `max_bytes`.
pub async fn read_body(response: &mut reqwest::Response, max_bytes: usize) -> reqwest::Result<Option<Bytes>> {
    if response.content_length().is_some_and(|declared| declared > max_bytes as u64) {
        return Ok(None);
    }
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body.freeze()))
}
