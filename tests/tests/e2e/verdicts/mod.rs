//! A check gives the verdict of a clean clone, and the report says only what was seen.

mod reports;
