//! Installs forewarn on a board over one SSH connection.
//!
//! This side packs an [`Upload`] and relays what the board says. `receive.sh` and `install.sh` do the work there, and
//! finish or undo it by themselves if the connection is cut.

mod session;
mod upload;

pub use session::{Destination, Session, User};
pub use upload::Upload;
