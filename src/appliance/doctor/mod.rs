//! What is wrong with the machine, or about to be, each with its remedy.

mod host;
mod upkeep;

pub use self::{host::examine as host, upkeep::examine as upkeep};
pub use crate::problems::finding::{Finding, Severity};
