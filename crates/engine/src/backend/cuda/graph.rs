//! A CUDA graph: launches that are recorded once, and then cost the host one call each time.

use std::ptr::null_mut;

use cudarc::driver::{result as cu, sys};

use super::driver::{Gpu, failed};
use crate::Result;

pub(super) struct Graph<'a> {
    gpu: &'a Gpu,
    handle: sys::CUgraphExec,
}

impl<'a> Graph<'a> {
    /// Nothing that `launches` launches runs yet. It must not allocate, free, copy or wait.
    pub fn record(gpu: &'a Gpu, launches: impl FnOnce()) -> Result<Self> {
        let recording = failed("recording a step of decoding");
        // Other threads may go on using the GPU.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream lives as long as the GPU.
        unsafe { cu::stream::begin_capture(gpu.stream, mode) }.map_err(&recording)?;
        launches();
        // SAFETY: as above.
        let recorded = unsafe { cu::stream::end_capture(gpu.stream) }.map_err(&recording)?;
        let mut handle = null_mut();
        // SAFETY: the recording is live, and the graph that is made from it does not need it.
        let made = unsafe {
            let made = sys::cuGraphInstantiateWithFlags(&raw mut handle, recorded, 0).result();
            made.and(cu::graph::destroy(recorded))
        };
        made.map_err(&recording)?;
        Ok(Self { gpu, handle })
    }

    /// All memory that the recorded launches use must still be held.
    pub fn replay(&self) -> Result<()> {
        // SAFETY: the graph and the stream are live.
        unsafe { cu::graph::launch(self.handle, self.gpu.stream) }
            .map_err(failed("replaying a step of decoding"))
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        // SAFETY: the graph is destroyed only here.
        let _ = unsafe { cu::graph::exec_destroy(self.handle) };
    }
}
