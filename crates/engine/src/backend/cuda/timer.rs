//! Times launches on the GPU's own clock, with an event before each and one after.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use cudarc::driver::{result as cu, sys};

use super::driver::{Gpu, failed};
use crate::Result;
use crate::backend::profile::Profile;
use crate::backend::{GraphCost, KernelTime};

/// After so many launches the host waits and reads their events.
const MAX_UNREAD: usize = 4096;

struct Event(sys::CUevent);

// SAFETY: an event belongs to the context, not to a thread.
unsafe impl Send for Event {}

impl Event {
    /// Happens when the work that was launched before it is done.
    fn after_launches(gpu: &Gpu) -> Result<Self> {
        let flags = sys::CUevent_flags::CU_EVENT_DEFAULT;
        let event = Self(cu::event::create(flags).map_err(failed("timing"))?);
        // SAFETY: the event and the stream are live.
        unsafe { cu::event::record(event.0, gpu.stream) }.map_err(failed("timing"))?;
        Ok(event)
    }

    /// Both must have happened.
    fn seconds_until(&self, end: &Self) -> Result<f64> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: this is the type in cuda.h. cudarc would call a later version of the function,
        // which drivers before CUDA 12.8 lack.
        let status = unsafe {
            let elapsed = sys::culib().get::<Elapsed>("cuEventElapsedTime");
            elapsed.expect("every driver has it")(&raw mut milliseconds, self.0, end.0)
        };
        status.result().map_err(failed("timing"))?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is destroyed only here.
        let _ = unsafe { cu::event::destroy(self.0) };
    }
}

struct TimedLaunch {
    kernel: &'static str,
    flops: usize,
    start: Event,
    end: Event,
}

pub(super) struct Timer {
    unread: Mutex<Vec<TimedLaunch>>,
    profile: Profile,
    graph_cost: Mutex<GraphCost>,
    is_on: AtomicBool,
    gpu: Arc<Gpu>,
}

impl Timer {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        let (unread, profile, graph_cost, is_on) = Default::default();
        Self { unread, profile, graph_cost, is_on, gpu: Arc::clone(gpu) }
    }

    pub fn turn_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn time(
        &self,
        kernel: &'static str,
        flops: usize,
        launch: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.is_on() {
            return launch();
        }
        let mut unread = self.unread.lock().expect("no holder of the lock panics");
        let start = Event::after_launches(&self.gpu)?;
        launch()?;
        unread.push(TimedLaunch { kernel, flops, start, end: Event::after_launches(&self.gpu)? });
        if unread.len() == MAX_UNREAD { self.read(&mut unread) } else { Ok(()) }
    }

    /// On the host's clock, and even while the timer is off, since only then are graphs made.
    pub fn time_graph<R>(&self, record: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let graph = record();
        let mut cost = self.graph_cost.lock().expect("no holder of the lock panics");
        cost.graphs += 1;
        cost.seconds += start.elapsed().as_secs_f64();
        graph
    }

    pub fn graph_cost(&self) -> GraphCost {
        *self.graph_cost.lock().expect("no holder of the lock panics")
    }

    pub fn take_profile(&self) -> Result<Vec<KernelTime>> {
        self.read(&mut self.unread.lock().expect("no holder of the lock panics"))?;
        Ok(self.profile.take())
    }

    fn read(&self, unread: &mut Vec<TimedLaunch>) -> Result<()> {
        self.gpu.wait()?;
        for TimedLaunch { kernel, flops, start, end } in unread.drain(..) {
            self.profile.add(kernel, start.seconds_until(&end)?, flops as f64);
        }
        Ok(())
    }
}
