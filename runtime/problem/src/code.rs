//! The codes of a command's errors. docs/reference/codes.md explains each, under "Commands".

use std::fmt;

use serde::Serialize;
use writgate_core::code::Code;

macro_rules! command_codes {
    ($($variant:ident,)*) => {
        /// Scripts see a variant's name in kebab-case.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum CommandCode {
            $($variant,)*
            /// A code that the server or a handler gives too.
            #[serde(untagged)]
            Shared(Code),
        }

        impl CommandCode {
            /// Every code that only commands give.
            pub const OWN: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

command_codes! {
    // Any command
    Usage,
    BadConfig,
    Error,
    File,
    Output,
    AlreadyExists,
    BadCredential,
    UnknownKey,
    ConfigChanged,
    OnlineCheckFailed,
    NotSent,
    NoSandbox,
    NoRandomness,
    NoClient,
    Reload,
    DemoDiffers,
    // Talking to a server
    NoKey,
    BadKey,
    WrongKey,
    BadUrl,
    BadCa,
    Unreachable,
    NoReply,
    UnexpectedReply,
    // Handlers and policy
    BadName,
    UnknownLanguage,
    MissingTool,
    BuildFailed,
    BadHandler,
    UnknownHandler,
    HandlerChanged,
    BadDescription,
    NotImported,
    Edited,
    BadCases,
    NoCases,
    HandlerTestsFailed,
    BadSetting,
    PolicyTestsFailed,
    NoPolicy,
    BadAgent,
    BadAction,
    BadParams,
    BadFacts,
    NotDecided,
    NotComparable,
    // The store and its keys
    NoStore,
    WrongStore,
    StoreInUse,
    StorePooled,
    Store,
    AuditBroken,
    BadCheckpoint,
    BadProof,
    NoSuchEntry,
    BadBackup,
    StoreNotEmpty,
    NoKeyFile,
    BadKeyFile,
    KeyInUse,
}

impl From<Code> for CommandCode {
    fn from(code: Code) -> Self {
        Self::Shared(code)
    }
}

impl fmt::Display for CommandCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
