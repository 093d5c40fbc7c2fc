//! Moorage as its users meet it: the real binary, API servers, helm and pods. Run it with `make test`.

mod adoption;
mod api;
mod applying;
mod backup;
mod choosing;
mod clusters;
mod drift;
mod external;
mod fetch;
mod files;
mod fleet;
mod harness;
mod health;
mod k3s;
mod lifecycle;
mod order;
mod origins;
mod package;
mod protection;
mod release;
mod sequences;
mod sources;
mod story;
mod syncs;
mod upgrade;
mod upkeep;
