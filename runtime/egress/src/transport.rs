//! The client of one connection, by its kind.

use std::sync::Arc;

use writgate_core::{caps::Caps, names::ConnectionName};
use writgate_schema::manifest::ConnectionKind;

use crate::{
    Confinement,
    config::{ConnectionConfig, EgressError, Table},
    credentials::Credentials,
    http::Http,
    mcp::Mcp,
    postgres::Postgres,
    smtp::Smtp,
};

pub(crate) enum Transport {
    /// Shared with the guards that read through it.
    Http(Arc<Http>),
    Postgres(Box<Postgres>),
    Smtp(Box<Smtp>),
    Mcp(Box<Mcp>),
}

impl Transport {
    pub(crate) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
        caps: &Caps,
        confinement: &Confinement,
    ) -> Result<Self, EgressError> {
        config.check_keys(&Table::new("connections", name))?;
        Ok(match config.kind() {
            ConnectionKind::Http => Self::Http(Http::new(name, config, credentials, caps)?.into()),
            ConnectionKind::Postgres => {
                Self::Postgres(Postgres::new(name, config, credentials, caps)?.into())
            }
            ConnectionKind::Smtp => Self::Smtp(Smtp::new(name, config, credentials)?.into()),
            ConnectionKind::Mcp => {
                Self::Mcp(Mcp::new(name, config, credentials, caps, confinement)?.into())
            }
        })
    }

    pub(crate) fn http(&self) -> Option<&Http> {
        match self {
            Self::Http(http) => Some(http),
            Self::Mcp(mcp) => mcp.http(),
            Self::Postgres(_) | Self::Smtp(_) => None,
        }
    }
}
