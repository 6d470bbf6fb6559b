//! The bee's part in Skep's caches.
