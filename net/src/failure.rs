//! Puts an HTTP client's error into words.

use skep_core::error::chain;

/// What lies beneath an HTTP client's error, without its URL, which may hold a key.
pub fn causes(error: reqwest::Error) -> String {
    chain(&error.without_url()).join(": ")
}
