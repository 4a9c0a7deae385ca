//! A handler's way from a new folder to a tested component.

mod build;
mod language;
mod pack;
mod profile;
mod scaffold;
mod test;

pub use writgate_declared::FILE as DECLARATION;

pub use self::{
    build::build,
    language::Language,
    pack::{Packed, last_build, open, open_shipped, pack},
    profile::{Change, Profile, kind},
    scaffold::create,
    test::test,
};
