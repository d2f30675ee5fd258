use crate::endpoint::Endpoint;
use crate::{Result, Settings};

#[derive(clap::Args, Debug)]
pub(super) struct EndpointArgs {}

impl EndpointArgs {
    pub fn connect(&self, _: &Settings) -> Result<Option<Endpoint>> {
        Ok(None)
    }
}
