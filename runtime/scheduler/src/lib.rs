//! The scheduler's decision: [`decide`] gives the next [`Placement`] from the last one and the nodes'
//! [`Report`]s. It has no clock, no randomness and no I/O, so a test or a simulation runs the same
//! function as a cluster.

mod decision;
mod fleet;
mod history;
mod layout;
mod pages;
mod placement;
mod report;
mod scaling;
mod shares;
pub mod simulation;
mod sizing;
#[cfg(test)]
mod tests;
mod versions;

pub use decision::{Decision, Node, Situation, decide};
pub use pages::{PAGES, Page, page_of};
pub use placement::{Placement, Site, SiteState, VersionId};
pub use report::{Capacity, Load, Report, Setback};
pub use scaling::{Kind, Scaling};
pub use versions::{Version, Versions};
