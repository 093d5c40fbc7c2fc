//! Pure decisions. Nothing here has a client or reads a clock.

pub mod adoption;
pub mod application;
pub mod assignments;
pub mod attempt;
pub mod budget;
pub mod catalog;
pub mod channel;
pub mod collection;
pub mod crds;
pub mod decode;
pub mod diff;
pub mod drift;
pub mod edit;
pub mod engine;
pub mod enrolment;
pub mod fencing;
pub mod fight;
pub mod handover;
pub mod holder;
pub mod installation;
pub mod installations;
pub mod jobs;
pub mod limits;
pub mod marks;
pub mod mastery;
pub mod order;
pub mod outcome;
pub mod ownership;
pub mod path;
pub mod permissions;
pub mod placement;
pub mod protection;
pub mod relocation;
pub mod repeatable;
pub mod repeated_keys;
pub mod reshape;
pub mod resolve;
pub mod rollback;
pub mod rollout;
pub mod secrets;
pub mod shared_credentials;
pub mod skew;
pub mod stages;
pub mod step;
pub mod stuck_pods;
pub mod summary;
pub mod sync;
pub mod takeover;
pub mod template;
pub mod tenant;
pub mod trace;
pub mod transfer;
pub mod unknown_fields;
pub mod usage;
pub mod values;
pub mod versions;

#[cfg(test)]
pub mod fixtures {
    use serde::de::DeserializeOwned;

    pub fn from_yaml<T: DeserializeOwned>(text: &str) -> T {
        serde_json::from_value(crate::manifest::yaml::documents(text).unwrap().remove(0)).unwrap()
    }
}
