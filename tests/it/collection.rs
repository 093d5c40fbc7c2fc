//! What sources and charts take on the disk, and when it is given back.
