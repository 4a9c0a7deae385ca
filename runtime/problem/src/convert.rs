//! The code and the exit code that each error of the store and of the registry gets.

use writgate_core::code::Code;
use writgate_sandbox::{PackError, RegistryError};
use writgate_store::StoreError;

use crate::{CommandCode, Exit, Problem};

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let (exit, code) = match error {
            StoreError::Unavailable(_) | StoreError::Overloaded | StoreError::InDoubt(_) => {
                (Exit::Unreachable, Code::StoreUnavailable.into())
            }
            StoreError::Lost(_) => (Exit::Error, Code::StoreUnavailable.into()),
            StoreError::NewerSchema { .. } | StoreError::Foreign | StoreError::CopiedBackup => {
                (Exit::BadInput, CommandCode::WrongStore)
            }
            StoreError::Missing => (Exit::BadInput, CommandCode::NoStore),
            StoreError::InUse => (Exit::BadInput, CommandCode::StoreInUse),
            StoreError::Pooled => (Exit::BadInput, CommandCode::StorePooled),
            _ => (Exit::Error, CommandCode::Store),
        };
        Self::new(exit, code, error)
    }
}

impl From<PackError> for Problem {
    fn from(error: PackError) -> Self {
        Self::bad_input(CommandCode::BadHandler, error)
    }
}

impl From<RegistryError> for Problem {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Refused(error) => error.into(),
            RegistryError::Changed(_) => Self::bad_input(CommandCode::HandlerChanged, error),
            RegistryError::Io { path, cause } => Self::file("use", &path, &cause),
            RegistryError::Unknown { name, .. } if is_shipped(&name) => {
                let message =
                    format!("the shipped handler `{name}` is not in this project's registry");
                Self::bad_input(CommandCode::UnknownHandler, message).help(
                    "`writgate handler upgrade` registers it; see first what else that does, with --dry-run",
                )
            }
            _ => Self::bad_input(CommandCode::UnknownHandler, error),
        }
    }
}

fn is_shipped(name: &str) -> bool {
    let open = |bytes| writgate_sandbox::Package::open(bytes, &Default::default());
    writgate_sandbox::shipped().flat_map(open).any(|package| package.manifest.name == name)
}
