//! Pictures, as SVG inside the page. The stylesheet gives them their colours.

pub mod chart;
pub mod graph;
