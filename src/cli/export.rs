use crate::Result;

#[derive(clap::Args, Debug)]
pub(super) struct Export {}

impl Export {
    pub fn run(self) -> Result<()> {
        todo!()
    }
}
