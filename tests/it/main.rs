//! The integration tests, in one binary so that they link once.
//!
//! Each test is named for the rule that it holds, and starts its own server and database.

mod admin;
mod admission;
mod agent;
mod auth;
mod backoff;
mod bad_input;
mod cards;
mod children;
mod cli;
mod client;
#[cfg(feature = "postgres")]
mod cluster;
mod config;
mod conversations;
mod deploys;
mod dialects;
mod format_1;
#[cfg(feature = "grpc")]
mod grpc;
mod hooks;
mod hosting;
mod kill;
mod lifecycle;
mod listing;
mod llm;
mod manual;
mod mcp_server;
mod output;
mod persistence;
mod push;
mod readiness;
mod recovery;
mod remote;
mod resources;
mod schedules;
mod steps;
mod store;
mod streaming;
mod support;
mod telemetry;
mod tenancy;
mod versions;
mod waits;
mod warm;
mod wire;
