//! Many tenants on one server: none can see another, and none can crowd another out.

mod isolation;
mod limits;
mod resolved;
