//! What a tenant's pods and URLs can reach.
