//! The admission webhook that holds tenants to their limits.
