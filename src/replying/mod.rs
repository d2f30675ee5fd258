//! Turns prompts into text, whoever writes it: a local model, one that searches, or a server.
//! Nothing here grades.

pub mod endpoint;
pub mod episode;
pub mod local;
pub mod remembered;
pub mod replier;
pub mod rollout;
pub mod rollouts;
pub mod search;
