//! The integration tests, in one binary so that they link once.
//!
//! Each test is named for the rule that it holds, and starts its own server and database.

mod cards;
mod dialects;
#[cfg(feature = "grpc")]
mod grpc;
mod push;
mod store;
mod support;
