//! The agents that come with the crate. They use the public [`Agent`](crate::Agent) API alone.

mod demo;
mod remote;

pub use demo::Demo;
pub use remote::{Remote, RemoteTool};
