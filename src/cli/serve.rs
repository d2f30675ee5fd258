use crate::Result;

#[derive(clap::Args, Debug)]
pub(super) struct Serve {}

impl Serve {
    pub fn run(self) -> Result<()> {
        todo!()
    }
}
