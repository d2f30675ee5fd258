//! Stopping when asked to, without losing work.
