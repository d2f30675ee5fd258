use crate::Result;

#[derive(clap::Args, Debug)]
pub(super) struct Index {}

impl Index {
    pub fn run(self) -> Result<()> {
        todo!()
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Search {}

impl Search {
    pub fn run(self) -> Result<()> {
        todo!()
    }
}
