//! Tells a short story through the real server, in a temporary folder.

mod invitation;
mod payments;
mod project;
mod story;

pub use self::{
    invitation::{Invitation, invite},
    project::Project,
    story::{Line, Screen, Status, tell},
};
