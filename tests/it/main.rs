//! Moorage as its users meet it: the real binary, API servers, helm and pods. Run it with `make test`.

mod adoption;
mod choosing;
mod clusters;
mod fetch;
mod harness;
mod health;
mod lifecycle;
mod order;
mod protection;
mod release;
mod sequences;
mod sources;
mod story;
