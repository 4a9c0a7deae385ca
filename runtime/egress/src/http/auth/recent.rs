//! The logins that a connection has used lately. Their scrubbers are costly to build, and a token
//! that was replaced, or is another person's, may still be good at the target (P1).

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use writgate_core::value::Failure;

use super::Login;
use crate::scrub::Scrubber;

pub(super) struct Recent {
    /// The latest first, each with the secrets that it was built from.
    logins: Mutex<VecDeque<(Vec<SecretString>, Arc<Login>)>>,
    capacity: usize,
}

impl Recent {
    pub(super) fn new(capacity: usize) -> Self {
        Self { logins: Mutex::default(), capacity }
    }

    pub(super) fn find<'a>(
        &self,
        secrets: impl Iterator<Item = &'a SecretString> + Clone,
    ) -> Option<Arc<Login>> {
        let (mut logins, wanted) = (self.logins.lock(), secrets.map(ExposeSecret::expose_secret));
        let place = logins.iter().position(|(sources, _)| {
            sources.iter().map(ExposeSecret::expose_secret).eq(wanted.clone())
        })?;
        let (sources, login) = logins.remove(place)?;
        logins.push_front((sources, login.clone()));
        Some(login)
    }

    pub(super) fn get<'a>(
        &self,
        secrets: impl Iterator<Item = &'a SecretString> + Clone,
        make: impl FnOnce() -> Result<Login, Failure>,
    ) -> Result<Arc<Login>, Failure> {
        if let Some(login) = self.find(secrets.clone()) {
            return Ok(login);
        }
        let login = Arc::new(make()?);
        // Another request may have built the same meanwhile, and a copy would push out a live one.
        Ok(self.find(secrets.clone()).unwrap_or_else(|| {
            let mut logins = self.logins.lock();
            logins.push_front((secrets.cloned().collect(), login.clone()));
            logins.truncate(self.capacity);
            login
        }))
    }

    pub(super) fn scrubbers(&self) -> Vec<Arc<Scrubber>> {
        self.logins.lock().iter().map(|(_, login)| login.scrubber.clone()).collect()
    }
}
