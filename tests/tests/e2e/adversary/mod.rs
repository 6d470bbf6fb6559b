//! Attempts by a hostile bee, each with its control.
