use crate::Result;

#[derive(clap::Args, Debug)]
pub(super) struct Ask {}

impl Ask {
    pub fn run(self) -> Result<()> {
        todo!()
    }
}
