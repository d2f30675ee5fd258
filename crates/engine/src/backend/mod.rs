//! The devices. The decoder is written once, over the [`Backend`] trait that each of them
//! implements.

mod composed;
pub(crate) mod cpu;
pub(crate) mod cuda;
mod interface;
mod profile;
pub(crate) mod reference;
mod sizes;
mod table;
mod view;

pub(crate) use composed::{AdapterWeights, HeadSteps, Projection, RmsNorm, UpWeight};
pub(crate) use interface::{
    Attended, Backend, Burst, Draw, In, Label, Moments, Out, Sampled, Write,
};
pub use profile::{GraphCost, KernelTime};
pub(crate) use sizes::Sizes;
pub(crate) use table::Table;
pub(crate) use view::View;
