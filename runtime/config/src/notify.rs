//! `[[notify]]`: the channels on which people are told what needs them.

use std::{collections::BTreeSet, net::SocketAddr};

use writgate_core::{keys::Role, limits};
use writgate_notify::Channel;
use writgate_outbound::TableError;
use writgate_problem::Problem;

use super::Config;
use crate::Holder;

impl Config {
    /// It opens no credential until one is used. Without a `public_url`, links lead to the people's
    /// listener: to `bound`, where it is running.
    pub fn channels(&self, bound: Option<SocketAddr>) -> Result<Vec<Channel>, Problem> {
        let listen = &self.tables.listen;
        let listener = || listen.url(Holder::Person, bound.unwrap_or(listen.people));
        let pages = self.tables.public_url.as_ref().map_or_else(listener, ToString::to_string);
        let credentials = self.paths.credentials_of(Role::Gate);
        let (mut channels, mut problems, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (index, table) in self.tables.notify.iter().enumerate() {
            let at = |key, message| self.problem(&["notify", &index.to_string(), key], message);
            if !names.insert(table.name()) {
                let message = format!("there is already a channel named `{}`", table.name());
                problems.push(at("name", message).help("give each channel a `name` of its own"));
            }
            let actions = || self.tables.actions.keys().map(|name| &**name);
            for pattern in table.actions.iter().flatten() {
                if !actions().any(|action| limits::matches(pattern, action)) {
                    let problem = at("actions", format!("`{pattern}` matches no action"));
                    problems.push(problem.suggest(pattern, actions(), "`*` stands for any text"));
                }
            }
            match Channel::new(table, &credentials, &pages) {
                Ok(channel) => channels.push(channel),
                Err(TableError { key, message }) => problems.push(at(key, message)),
            }
        }
        Problem::all(problems).map(|()| channels)
    }

    /// Whether each channel's files are there, and hold what they should.
    pub fn check_channel_files(&self) -> Result<(), Problem> {
        let channels = self.channels(None)?;
        Problem::all(channels.iter().enumerate().filter_map(|(index, channel)| {
            Some(self.problem(&["notify", &index.to_string()], channel.check_files().err()?))
        }))
    }
}
