//! A datastore that fills up.
