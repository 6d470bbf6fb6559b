//! The oracle's tests, in one program. Those of [`program`] need bubblewrap.
#![cfg(test)]

mod cells;
mod corpus;
mod fleet;
mod honest;
mod loader;
mod lockdown;
mod program;
mod sample;
mod setting;
mod validator;
