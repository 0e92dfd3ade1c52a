//! The agents that come with the crate. They use the public [`Agent`](crate::Agent) API alone.

mod demo;

pub use demo::Demo;
