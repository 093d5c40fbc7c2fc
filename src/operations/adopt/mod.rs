//! Adoption: taking back what was released, or taking over what someone else installed.

mod addon;
mod live_spec;
mod objects;

pub use addon::AdoptAddon;
pub use objects::AdoptSync;
